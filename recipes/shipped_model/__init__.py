"""Tools that prepare data for distillation. They are not part of the installed package."""

import os

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # huggingface_hub reads it on import

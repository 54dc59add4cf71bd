"""The recipe that builds the shipped model. It is not part of the installed package."""

import os

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # huggingface_hub reads it on import

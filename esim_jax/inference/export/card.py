"""The model card of an export, so that the folder can be uploaded as it is."""

import json
from pathlib import PurePath

from esim_jax.storage.spec import ModelSpec


def model_card(spec: ModelSpec) -> bytes:
    model, data = spec.config.model, spec.config.data
    trained_on = [PurePath(path).name for path in data.train.splitlines()] or [data.name]
    facts = {
        "labels": spec.labels,
        "trained on": trained_on,
        "started from": [
            _short(x) for x in (spec.config.vectors.path, spec.config.train.init_from) if x
        ],
        "hidden size": model.hidden_size,
        "most tokens in a sentence": data.max_tokens,
    }
    # As JSON in an indented block, a label or a file's name can be neither markup nor metadata.
    lines = [f"    {key}: {json.dumps(value, ensure_ascii=False)}" for key, value in facts.items()]
    task = "text-classification" if spec.positive is None else "text-ranking"
    return _CARD.format(task=task, facts="\n".join(lines)).encode(errors="backslashreplace")


def _short(path: str) -> str:
    return path if path.startswith("hf://") else PurePath(path).name


_CARD = """---
library_name: esim-jax
pipeline_tag: {task}
tags: [esim, sentence-pairs]
---

# An ESIM for sentence pairs

ESIM (Chen et al. 2017), trained with esim-jax. `config.json` has every setting.

{facts}

```python
import esim_jax

model = esim_jax.load("hf://OWNER/NAME")  # or this folder
print(model.predict([("A man plays a guitar.", "Someone makes music.")]))
```

The licences of the data and of what it started from apply to this model.
"""

"""Serve a cross-encoder export without JAX or this project.

    pip install numpy onnxruntime "tokenizers<1"
    python serve.py MODEL

Each line of input is two texts with a tab between them. The answer is the probability of a match,
the grade, or a JSON object with each label's probability.
"""

import json
import os
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnxruntime
from tokenizers import Tokenizer

folder = Path(sys.argv[1])
manifest = json.loads((folder / "manifest.json").read_text())
low, high = manifest.get("grade_range") or (0, 1)
tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
session = onnxruntime.InferenceSession(folder / "onnx" / "model.onnx")

for number, line in enumerate(sys.stdin, 1):
    texts = line.rstrip("\r\n").split("\t")
    if len(texts) != 2:
        sys.exit(f"line {number} has {len(texts) - 1} tabs; put one between the two texts")
    pair = tokenizer.encode(*texts)
    inputs = {
        "input_ids": np.array([pair.ids]),
        "attention_mask": np.array([pair.attention_mask]),
        "token_type_ids": np.array([pair.type_ids]),
    }
    logits = session.run(["logits"], inputs)[0][0].astype(float)
    if len(logits) == 1:
        answer = low + (high - low) / (1 + np.exp(-logits[0]))
    else:
        probabilities = np.exp(logits - np.logaddexp.reduce(logits))
        answer = dict(zip(manifest["labels"], probabilities, strict=True))
    print(json.dumps(answer), flush=True)

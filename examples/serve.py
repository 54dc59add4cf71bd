"""python serve.py MODEL: the probability of a match for each line of two tab-separated texts."""

import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnxruntime
from tokenizers import Tokenizer

tokenizer = Tokenizer.from_file(f"{sys.argv[1]}/tokenizer.json")
session = onnxruntime.InferenceSession(f"{sys.argv[1]}/onnx/model.onnx")
for line in sys.stdin:
    pair = tokenizer.encode(*line.rstrip("\n").split("\t"))
    ids, mask, types = np.array([[pair.ids], [pair.attention_mask], [pair.type_ids]])
    (logits,) = session.run(
        None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
    )
    print(1 / (1 + np.exp(-logits[0, 0])), flush=True)

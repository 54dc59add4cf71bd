"""Read and write a router's folder: one file of arrays and, in a workdir, one of questions."""

import dataclasses
import hashlib
import json
import logging
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
from scipy.sparse import csr_array

from esim_jax.calibration import Calibration
from esim_jax.faq.features import NGRAM_SLOTS, Encoded, Encoder, Kernel, ngram_weights
from esim_jax.faq.index import Index
from esim_jax.faq.questions import Question
from esim_jax.faq.ridge import Ridge
from esim_jax.faq.table import Table
from esim_jax.io import PathLike, list_folder, write_bytes
from esim_jax.storage import folder as files
from esim_jax.storage.staging import staged
from esim_jax.text.subwords import Subwords
from esim_jax.text.tokenizers import Words

log = logging.getLogger(__name__)

_SPARSE_PARTS = ("data", "indices", "indptr")
_CARD = """---
library_name: esim-jax
pipeline_tag: text-classification
tags: [faq, intent-classification]
---

# An FAQ router

It finds which of {count:,} entries answers a question, by kernel ridge regression over sentence
vectors and letter n-grams. It is no neural network, and runs without JAX.

    embeddings from: {table}

```python
import esim_jax

router = esim_jax.load("hf://OWNER/NAME")  # or this folder
print(router.rank("Where is my parcel?", top_k=1, min_score=0.8))
```

Whoever has this folder can read the entries and their answers. It has no question's text, only
vectors and hashed n-grams. Those are not encryption: with effort, they can give a question away.
The licences of the questions and of the embeddings apply to it.
"""


def write_index(folder: Path, index: Index) -> None:
    """Write a router. Until the manifest is in, the folder still has the one before, if any."""
    contents = {"router-{}.safetensors": safetensors.numpy.save(_arrays(index))}
    if index.questions is not None:
        questions = list(map(vars, index.questions))
        contents["questions-{}.json"] = json.dumps(questions, default=str).encode()
    digests = {}
    for pattern, content in contents.items():
        digest = hashlib.sha256(content).hexdigest()
        name = pattern.format(digest[:16])
        write_bytes(folder / name, content)
        digests[name] = digest
    files.write_config(folder, index.config)
    manifest = files.Manifest(
        kind="router",
        labels=(),
        files=digests,
        trained_on={},
        calibration=index.calibration,
        roles=index.roles,
        tokenizer=index.encoder.table.tokenizer.name,
    )
    files.write_manifest(folder, manifest)
    for path in list_folder(folder):
        if files.ROUTER_FILE.fullmatch(path.name) and path.name not in digests:
            path.unlink()


def export_index(index: Index, target: PathLike) -> None:
    """Write a new folder that has no question's text, and no path."""
    config = files.without_paths(index.config)
    card = _CARD.format(count=len(index.entries), table=json.dumps(config.vectors.path))
    with staged(target) as folder:
        write_bytes(folder / files.CARD, card.encode())
        write_index(folder, dataclasses.replace(index, config=config, questions=None))
    log.info("wrote %s", target)


def read_index(path: PathLike) -> Index:
    """Read a router, and check its files."""
    folder = files.model_folder(path)
    manifest = files.read_manifest(folder)
    contents = {
        match[1]: files.checked_file(folder, manifest, match[0]).read_bytes()
        for match in filter(None, map(files.ROUTER_FILE.fullmatch, manifest.files))
    }
    if "router" not in contents or not manifest.calibration:
        raise files.damaged(folder, files.MANIFEST, "its fields are wrong")
    arrays = safetensors.numpy.load(contents["router"])
    texts = json.loads(arrays["texts"].tobytes())

    def sparse(name: str, width: int) -> csr_array:
        parts = tuple(arrays[f"{name}.{part}"] for part in _SPARSE_PARTS)
        matrix = csr_array(parts, (len(arrays["vectors"]), width))
        matrix.check_format()
        return matrix

    tokenizer = Subwords(texts["tokenizer"].encode()) if texts["tokenizer"] else Words()
    table = Table(tokenizer, texts["scripts"], texts["pieces"], arrays["table"], arrays["scales"])
    ngrams = sparse("ngrams", NGRAM_SLOTS)
    count = len(texts["entries"])
    questions = None
    if "questions" in contents:
        questions = msgspec.convert(json.loads(contents["questions"]), list[Question])
    return Index(
        config=files.read_config(folder),
        roles=manifest.roles,
        entries=texts["entries"],
        answers=texts["answers"],
        encoder=Encoder(table, arrays["piece_weights"], ngram_weights(ngrams)),
        examples=Kernel(Encoded(arrays["vectors"], ngrams)),
        ridge=Ridge(sparse("targets", count), sparse("coefficients", count), arrays["diagonal"]),
        calibration=Calibration(*manifest.calibration),
        question_hashes=arrays["question_hashes"],
        questions=questions,
    )


def _arrays(index: Index) -> dict[str, Any]:
    table = index.encoder.table
    tokenizer = table.tokenizer
    texts = {
        "entries": index.entries,
        "answers": index.answers,
        "scripts": table.scripts,
        "pieces": table.pieces,
        "tokenizer": tokenizer.content.decode() if isinstance(tokenizer, Subwords) else "",
    }
    arrays = {
        "texts": np.frombuffer(json.dumps(texts).encode(), np.uint8),
        "table": table.rows,
        "scales": table.scales,
        "piece_weights": index.encoder.piece_weights,
        "vectors": index.examples.fixed.vectors,
        "diagonal": index.ridge.diagonal,
        "question_hashes": index.question_hashes,
    }
    matrices = {
        "ngrams": index.examples.fixed.ngrams,
        "targets": index.ridge.targets,
        "coefficients": index.ridge.coefficients,
    }
    for name, matrix in matrices.items():
        parts = matrix.data, matrix.indices, matrix.indptr
        arrays |= {f"{name}.{key}": part for key, part in zip(_SPARSE_PARTS, parts, strict=True)}
    return arrays

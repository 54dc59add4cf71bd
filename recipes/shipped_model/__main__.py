"""Build the shipped model. If the command is stopped, run it again to go on.

python -m recipes.shipped_model --snli train.tsv --mnli mnli.tsv --dev dev.tsv \\
    --exclude test.tsv dev_matched.jsonl benchmarks/probes.tsv --vectors vectors.txt

It needs the `teacher` extra and `ctranslate2`. `build.py` has the stages.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from esim_jax.errors import EsimError
from esim_jax.logs import showing_logs
from esim_jax.runtime import prepare_process
from esim_jax.text.pretrained import ENGLISH
from recipes.shipped_model.build import Sources, build

_WRITER = "google/flan-t5-small"
_TEACHER = "hf://cross-encoder/nli-deberta-v3-xsmall"


@showing_logs()
def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--snli", required=True, metavar="FILE", help="SNLI's training pairs")
    add("--mnli", required=True, metavar="FILE", help="MultiNLI's training pairs")
    add("--dev", required=True, metavar="FILE", help="the pairs that score each round")
    add("--exclude", required=True, nargs="+", metavar="FILE", help="more pairs to keep out")
    add("--vectors", required=True, help="word vectors: a file, or glove.840B.300d")
    add("--table", default=ENGLISH, help="hf://OWNER/NAME or a folder, for its table of pieces")
    add("--writer", default=_WRITER, help="a Flan-T5 on the hub, or a folder")
    add("--teacher", default=_TEACHER, help="a DeBERTa for NLI: hf://OWNER/NAME or a folder")
    add("--workdir", type=Path, default=Path("runs/shipped_model"))
    flags = vars(parser.parse_args(arguments))
    workdir = flags.pop("workdir")
    prepare_process()
    try:
        build(Sources(**flags), workdir)
    except (EsimError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("interrupted; run the same command again", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU
    raise SystemExit(main())

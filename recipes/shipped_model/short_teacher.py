"""Cut a DeBERTa cross-encoder down to short pairs, on which it is then about twice as fast.

python -m recipes.shipped_model.short_teacher --output teacher

In every layer, DeBERTa scores each token against 512 relative positions, of which a short pair
uses a few. The folder keeps the nearest. Its answers are the same for pairs of up to `--pieces`,
and in a longer pair all greater distances count as that one. The folder is a `train.teacher`.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import torch
import transformers

from esim_jax.errors import EsimError
from recipes.shipped_model.running import run_script


def write(flags: argparse.Namespace) -> None:
    """Write the model and its tokeniser."""
    if flags.output.exists():
        raise EsimError(f"{flags.output} exists; move it away, or choose another --output")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(flags.model)
    middle = getattr(model.config, "position_buckets", 0)
    if not 0 < flags.pieces <= middle // 2:  # farther distances share their rows
        raise EsimError(f"{flags.model} is no DeBERTa with a row for {flags.pieces} distances")
    positions = model.deberta.encoder.rel_embeddings
    nearest = positions.weight[middle - flags.pieces : middle + flags.pieces]
    positions.weight = torch.nn.Parameter(nearest.clone())
    model.config.position_buckets = -1
    model.config.max_relative_positions = flags.pieces
    model.save_pretrained(flags.output)
    transformers.AutoTokenizer.from_pretrained(flags.model).save_pretrained(flags.output)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--model", default="cross-encoder/nli-deberta-v3-xsmall", help="on the hub, or a folder")
    add("--pieces", type=int, default=48, help="the longest pair whose answer stays the same")
    add("--output", required=True, type=Path, metavar="DIR")
    return run_script(write, parser.parse_args(arguments))


if __name__ == "__main__":
    raise SystemExit(main())

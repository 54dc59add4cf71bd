"""Make a trained model the one that ships in the package. Then update its model card.

python -m recipes.shipped_model.ship_model --model runs/nli_edited
"""

import argparse
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from esim_jax.errors import EsimError
from esim_jax.io import write_bytes
from esim_jax.storage.folder import SHIPPED_FOLDER, WEIGHTS, without_paths, write_spec
from esim_jax.storage.weights import read_model, weights_as_bytes
from recipes.shipped_model.running import run_script


def ship(flags: argparse.Namespace) -> None:
    """Write a model in 8 bits, without its paths or the hashes of its pairs."""
    spec, params = read_model(flags.model)
    if spec.vocabulary.frozen:
        raise EsimError("a frozen table is a copy of someone's; train with model.embedding=single")
    write_bytes(flags.output / WEIGHTS, weights_as_bytes(params, int8=True))
    config = without_paths(spec.config)
    shipped = dataclasses.replace(
        spec, config=config, dev_rows=None, trained_pairs=None, inherited_pairs=None, flags=()
    )
    write_spec(flags.output, shipped, "model", (WEIGHTS,))


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model", required=True, metavar="DIR")
    parser.add_argument("--output", type=Path, default=SHIPPED_FOLDER, metavar="DIR")
    return run_script(ship, parser.parse_args(arguments))


if __name__ == "__main__":
    raise SystemExit(main())

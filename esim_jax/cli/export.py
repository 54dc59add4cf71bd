"""Write a model as one self-contained folder."""

import argparse

from esim_jax.cli import flags as shared
from esim_jax.errors import EsimError
from esim_jax.storage.spec import read_manifest


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser, several=False)
    add = parser.add_argument
    add("--output", required=True, metavar="DIR", help="a new or empty folder")
    add("--format", choices=["folder", "onnx"], default="folder", help="onnx adds model.onnx")
    add(
        "--max-vectors",
        type=int,
        metavar="N",
        help="keep only the first N frozen vectors, the most frequent, and the training words'",
    )


def run(flags: argparse.Namespace) -> None:
    if flags.max_vectors is not None and flags.max_vectors < 1:
        raise EsimError("--max-vectors must be at least 1")
    read_manifest(source := shared.only_model(flags))
    from esim_jax.inference.export import export

    export(source, flags.output, onnx=flags.format == "onnx", max_vectors=flags.max_vectors)

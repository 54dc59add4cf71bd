"""Write a model as one self-contained folder."""

import argparse
import os

from esim_jax.cli import flags as shared


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser, several=False, required=True)
    add = parser.add_argument
    add("--output", required=True, metavar="DIR", help="a new or empty folder")
    about = "onnx adds model.onnx; cross-encoder adds what reranker runtimes load"
    add("--format", choices=["folder", "onnx", "cross-encoder"], default="folder", help=about)
    add("--int8", action="store_true", help="store weights in 8 bits; add a graph that computes so")
    add(
        "--max-vectors",
        type=int,
        metavar="N",
        help="keep only the first N frozen vectors, the most frequent, and the training words'",
    )


def run(flags: argparse.Namespace) -> None:
    os.environ["JAX_PLATFORMS"] = "cpu"  # an accelerator may be busy, and is of no use here
    model = shared.load_models([shared.only_model(flags)])
    model.export(flags.output, flags.format, max_vectors=flags.max_vectors, int8=flags.int8)

"""Flags that several commands share. Nothing here imports JAX until a model is loaded."""

import argparse
import dataclasses
import typing
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from esim_jax.api.loading import load
from esim_jax.config import DType, ReadOptions
from esim_jax.config_loading import load_network
from esim_jax.errors import EsimError
from esim_jax.runtime import leave_room_for_training, prepare_process
from esim_jax.storage.folder import SHIPPED, is_router, model_folder, read_manifest


def add_model(parser: argparse.ArgumentParser, *, several: bool, required: bool = False) -> None:
    """Add `--model`, `--network`, and `--dtype` for the commands that score many pairs."""
    about = f"a workdir, an exported folder, hf://OWNER/NAME or {SHIPPED}"
    if not required:
        about += " (the default)"
    if several:
        about += ". Repeat it to average models"
    add = parser.add_argument
    add("--model", "--workdir", action="append", required=required, metavar="DIR", help=about)
    add("--network", metavar="FILE", help="the config file that defines the model's Network")
    parser.set_defaults(dtype="float32")
    if several:
        about = "bfloat16 scores faster on hardware that has the type (default: float32)"
        add("--dtype", choices=typing.get_args(DType), default="float32", help=about)


def add_read_options(parser: argparse.ArgumentParser) -> None:
    """Add a flag for each field of `ReadOptions`."""
    about = "By default a file is read as the model's training data was."
    add = parser.add_argument_group("options for reading a data file", about).add_argument
    add("--columns", default="", help="PREMISE,HYPOTHESIS[,LABEL], by name or by position from 1")
    add("--header", default="auto", choices=["auto", "yes", "no"], help="whether row 1 has names")
    add("--separator", default="", help="tab, comma, semicolon or pipe")
    add("--quoting", default="auto", choices=["auto", "csv", "none"], help="none: quotes are text")
    add("--encoding", default="", help="such as gbk or cp1252; UTF-8 and UTF-16 need none")
    add("--ignore-labels", default="", metavar="A,B", help="labels that mean 'no label'")
    add("--map-labels", default="", metavar="OLD=NEW,...", help="rename the data's labels")
    add("--cut-scores", default="", metavar="X,...", help="scores at which classes 1, 2... begin")
    add("--class-names", default="auto", choices=["auto", "no"], help="no: keep Parquet's numbers")
    add("--part", default="", metavar="NAME", help="which sheet, archive member or JSON list")


def add_data(parser: argparse._ActionsContainer, about: str) -> None:
    """Add `--data`."""
    parser.add_argument(
        "--data", nargs="+", action="extend", default=[], metavar="FILE", help=about
    )


def add_parses(parser: argparse.ArgumentParser) -> None:
    """Add `--parses`."""
    about = "the two binary parses, for a model that was trained on parses"
    parser.add_argument("--parses", nargs=2, default=("", ""), metavar="PARSE", help=about)


def read_options(flags: argparse.Namespace) -> ReadOptions:
    """Return the options that `add_read_options` parsed."""
    return ReadOptions(**{f.name: getattr(flags, f.name) for f in dataclasses.fields(ReadOptions)})


def model_names(flags: argparse.Namespace) -> list[str]:
    """Return each `--model`, or the shipped one."""
    return flags.model or [SHIPPED]


def model_folders(flags: argparse.Namespace, *, several: bool = True) -> list[Path]:
    """Return each model's folder, after checking that it is one."""
    leave_room_for_training()  # every command comes here before it imports JAX
    if len(model_names(flags)) > 1 and not several:
        raise EsimError(f"{flags.command} takes one --model at a time")
    folders = list(map(model_folder, model_names(flags)))
    for folder in folders:
        read_manifest(folder)
    return folders


def load_models(folders: Sequence[Path], flags: argparse.Namespace) -> Any:
    """Set up the process, and load a `Model` or a `Router`."""
    if not any(map(is_router, folders)):
        prepare_process()
    network = load_network(flags.network) if flags.network else None
    return load(folders, dtype=flags.dtype, network=network)

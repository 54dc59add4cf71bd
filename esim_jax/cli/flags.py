"""Flags that several commands share. Nothing here imports JAX until a model is loaded."""

import argparse
import dataclasses
from typing import TYPE_CHECKING

from esim_jax.config import FileConfig
from esim_jax.errors import EsimError
from esim_jax.runtime import leave_the_tpu_alone, prepare_process
from esim_jax.storage.spec import SHIPPED, model_folder, read_manifest

if TYPE_CHECKING:
    from esim_jax.api.model import Model


def add_model(parser: argparse.ArgumentParser, *, several: bool, required: bool = False) -> None:
    about = f"a workdir, an exported folder, hf://OWNER/NAME or {SHIPPED}"
    about += " (the default)" * (not required) + ". Repeat it to average models" * several
    parser.add_argument(
        "--model", "--workdir", action="append", required=required, metavar="DIR", help=about
    )


def add_file_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what --data does not make plain")
    add = group.add_argument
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
    parser.add_argument(
        "--data", nargs="+", action="extend", default=[], metavar="FILE", help=about
    )


def add_parses(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--parses", nargs=2, default=("", ""), metavar="PARSE", help="for a model trained on parses"
    )


def file_options(flags: argparse.Namespace) -> FileConfig:
    return FileConfig(**{f.name: getattr(flags, f.name) for f in dataclasses.fields(FileConfig)})


def models(flags: argparse.Namespace) -> list[str]:
    return flags.model or [SHIPPED]


def only_model(flags: argparse.Namespace) -> str:
    if len(models(flags)) > 1:
        raise EsimError(f"{flags.command} takes one --model at a time")
    return models(flags)[0]


def load_models(paths: list[str]) -> "Model":
    folders = list(map(model_folder, paths))
    for folder in folders:
        read_manifest(folder)
    leave_the_tpu_alone()
    prepare_process()
    from esim_jax.api.model import load

    return load(folders)

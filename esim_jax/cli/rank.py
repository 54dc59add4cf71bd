"""Put candidates in order for a query, the best first."""

import argparse
import json
import sys
from collections.abc import Iterator

from esim_jax.cli import flags as shared
from esim_jax.data.reading.files import STDIN, display_name, unpacked
from esim_jax.data.reading.text import Text
from esim_jax.errors import EsimError
from esim_jax.progress import printable


def add_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser, several=True, required=True)
    add = parser.add_argument
    add("queries", nargs="*", metavar="QUERY", help="with none, each line of standard input")
    add("--candidates", required=True, metavar="FILE", help="one a line; - for standard input")
    add("--top", type=int, metavar="K", help="show only the best K")
    add("--json", action="store_true", help="print a JSON list for each query")
    add("--encoding", default="", help="such as gbk or cp1252; UTF-8 and UTF-16 need none")


def run(flags: argparse.Namespace) -> None:
    if not flags.queries and (flags.candidates == STDIN or sys.stdin.isatty()):
        raise EsimError("give a query, in quotes")
    if not (candidates := list(_lines(flags.candidates, flags.encoding))):
        raise EsimError(f"{display_name(flags.candidates)} is empty; give one candidate a line")
    model = shared.load_models(flags.model)
    for query in flags.queries or _lines(STDIN, flags.encoding):
        ranked = model.rank(query, candidates, flags.top)
        if flags.json:
            print(json.dumps([own._asdict() for own in ranked], ensure_ascii=False), flush=True)
        else:
            heading = [printable(query)] if len(flags.queries) != 1 else []
            lines = [f"  {own.score:.3f}  {printable(own.text)}" for own in ranked]
            print(*heading, *lines, sep="\n", flush=True)


def _lines(path: str, encoding: str) -> Iterator[str]:
    with unpacked(path) as (head, stream):
        lines = Text(display_name(path), head, stream, encoding).lines()
        yield from filter(None, (line.strip() for _, line in lines))

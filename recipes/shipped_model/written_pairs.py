"""Tune a small T5 on training pairs, and have it write new hypotheses for their premises.

python -m recipes.shipped_model.written_pairs --data snli.tsv mnli.tsv \\
    --exclude dev.tsv test.tsv --count 200000 --output written.jsonl

The new pairs are for a teacher to label. If the command is stopped, run it again to go on. With a
larger `--count` it adds to the same pairs. It needs the `teacher` extra and `ctranslate2`.
"""

import argparse
import itertools
import json
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

from esim_jax.cache import digest_of
from esim_jax.cli.output import check_output
from esim_jax.errors import EsimError
from esim_jax.io import write_bytes
from esim_jax.logs import ProgressBar
from esim_jax.tables.pairs import load_pairs
from recipes.shipped_model.json_lines import write_rows
from recipes.shipped_model.running import run_script
from recipes.shipped_model.sieve import Sieve
from recipes.shipped_model.writer import Writer, tune

_SHARD_PREMISES = 1000
_HYPOTHESES_EACH = 4


def written_pairs(sieve: Sieve, folder: Path) -> Iterator[tuple[str, str]]:
    """Yield new pairs, going round the premises until a shard has nothing new."""
    writer = Writer(folder / "writer")
    premises = list(dict.fromkeys(pair.premise for pair in sieve.given))
    random.Random(0).shuffle(premises)
    rounds = itertools.cycle(premises)
    for shard in itertools.count():
        own = list(itertools.islice(rounds, min(_SHARD_PREMISES, len(premises))))
        file = folder / "shards" / f"{shard}.json"
        if not file.exists():
            write_bytes(file, json.dumps(writer.write(own, _HYPOTHESES_EACH, shard)).encode())
        written = zip(own, json.loads(file.read_bytes()), strict=True)
        pairs = [(premise, text) for premise, texts in written for text in texts]
        new = [pair for pair in pairs if sieve.admit(*pair)]
        if not new:
            return
        yield from new


def write(flags: argparse.Namespace) -> None:
    """Write the new pairs."""
    check_output(flags.output, [*flags.data, *flags.exclude])
    if flags.count < 1:
        raise EsimError("--count must be at least 1")
    pairs = [pair for path in flags.data for pair in load_pairs(path) if pair.label]
    excluded = [pair for path in flags.exclude for pair in load_pairs(path, labels="none")]
    sieve = Sieve(pairs, excluded)
    # Other data or another T5 gets a folder of its own, so that nothing stale is resumed.
    folder = flags.workdir / digest_of(flags.base, [pair[:3] for pair in sieve.given])[:12]
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "writer").exists():
        tune(flags.base, sieve.given, folder / "writer")
    with ProgressBar("Writing", "pairs", flags.count) as progress:
        made = list(progress.counting(itertools.islice(written_pairs(sieve, folder), flags.count)))
    if len(made) < flags.count:
        raise EsimError(f"the writer has only {len(made):,} new pairs to give; lower --count")
    rows = ({"premise": premise, "hypothesis": hypothesis} for premise, hypothesis in made)
    write_rows(flags.output, rows)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--data", required=True, nargs="+", metavar="FILE", help="the training pairs")
    add("--exclude", required=True, nargs="+", metavar="FILE", help="no new pair has their text")
    add("--count", required=True, type=int, help="how many to write")
    add("--output", required=True, metavar="FILE.jsonl")
    add("--base", default="google/flan-t5-small", help="a Flan-T5 on the hub, or a folder")
    add("--workdir", type=Path, default=Path("runs/written"), help="for the writer and its shards")
    return run_script(write, parser.parse_args(arguments))


if __name__ == "__main__":
    raise SystemExit(main())

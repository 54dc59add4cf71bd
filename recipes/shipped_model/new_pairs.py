"""Make new pairs from the sentences of training pairs.

python -m recipes.shipped_model.new_pairs --data train.tsv \\
    --exclude dev.tsv test.tsv --output more.jsonl

The output has the given pairs, with their labels, and then the new ones. Those from templates are
labelled by a rule. The others have no label, and are for a teacher.
"""

import argparse
import itertools
import json
import logging
import random
from collections.abc import Iterator, Sequence

from esim_jax.cli.flags import add_read_options, read_options
from esim_jax.cli.output import check_output
from esim_jax.config import VectorsConfig
from esim_jax.errors import EsimError
from esim_jax.io import writing
from esim_jax.tables.pairs import load_pairs
from esim_jax.text.vector_files import load_vectors
from recipes.shipped_model.generator.kinds import DEFAULT_KINDS, SHARES, Generator
from recipes.shipped_model.generator.roles import Labelled
from recipes.shipped_model.running import run_script
from recipes.shipped_model.sieve import Sieve

log = logging.getLogger("esim_jax.recipes")

_KINDS_WITHOUT_VECTORS = ("swapped", "recombined")
_MAX_MISSES_IN_A_ROW = 2000  # after which the corpus has no more to give


def new_pairs(generator: Generator, kinds: Sequence[str], sieve: Sieve) -> Iterator[Labelled]:
    """Yield the pairs that pass the sieve."""
    misses = 0
    while misses < _MAX_MISSES_IN_A_ROW:
        pair = generator.new_pair(kinds)
        if not sieve.admit(*pair[:2]):
            misses += 1
            continue
        misses = 0
        yield pair


def write(flags: argparse.Namespace) -> None:
    """Write the given pairs and the new ones."""
    check_output(flags.output, [flags.data, *flags.exclude])
    if not flags.output.endswith(".jsonl"):
        raise EsimError(f"the output is JSON Lines; name {flags.output} .jsonl")
    if flags.count < 0:
        raise EsimError("--count must be at least 0")
    kinds = flags.kinds or (DEFAULT_KINDS if flags.vectors else _KINDS_WITHOUT_VECTORS)
    if "substituted" in kinds and not flags.vectors:
        raise EsimError("--kinds substituted needs --vectors, to find words that are alike")
    options = read_options(flags)
    held = [pair for path in flags.exclude for pair in load_pairs(path, options, labels="none")]
    sieve = Sieve(list(load_pairs(flags.data, options)), held)
    given = [(*pair.texts, pair.label) for pair in sieve.given]
    vectors = load_vectors(VectorsConfig(path=flags.vectors)) if flags.vectors else None
    generator = Generator([row[:2] for row in given], vectors, random.Random(flags.seed))
    made = itertools.islice(new_pairs(generator, kinds, sieve), flags.count or len(given))
    kept = [] if flags.only_new else given
    written = 0
    with writing(flags.output) as stream:
        for row in itertools.chain(kept, made):
            record = dict(zip(("premise", "hypothesis", "label"), row, strict=True))
            text = json.dumps(record, ensure_ascii=False)
            stream.write(text.encode(errors="backslashreplace") + b"\n")
            written += 1
    log.info("wrote %d given pairs and %d new ones", len(kept), written - len(kept))


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--data", required=True, metavar="FILE", help="the training pairs")
    add("--exclude", required=True, nargs="+", metavar="FILE", help="no new pair has their text")
    add("--output", required=True, metavar="FILE.jsonl")
    add("--kinds", nargs="+", choices=SHARES, help="default: with --vectors, a mix of edits")
    add("--vectors", default="", help="to find words that are alike: a file, or glove.840B.300d")
    add("--only-new", action="store_true", help="leave the given pairs out")
    add("--count", type=int, default=0, help="the most new pairs; default: as many as are given")
    add("--seed", type=int, default=0)
    add_read_options(parser)
    return run_script(write, parser.parse_args(arguments))


if __name__ == "__main__":
    raise SystemExit(main())

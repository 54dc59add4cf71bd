"""Make new, unlabelled pairs from the sentences of training pairs, for a teacher to label.

python -m scripts.new_pairs --data train.tsv --exclude dev.tsv test.tsv --output more.jsonl

The output has the given pairs, with their labels, and then the new ones.
"""

import argparse
import itertools
import json
import logging
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from esim_jax.cli.flags import add_file_options, file_options
from esim_jax.cli.output import check_output
from esim_jax.config import VectorsConfig
from esim_jax.data.pairs import Pair
from esim_jax.data.reading.pairs import read_pairs
from esim_jax.data.words.tokens import normalize
from esim_jax.data.words.vector_files import load_vectors
from esim_jax.errors import EsimError
from esim_jax.paths import writing
from scripts import edits
from scripts.running import run_script

log = logging.getLogger("esim_jax.scripts")

_KINDS = ("swapped", "recombined", "negated", "substituted")
_MOST_PARTNERS = 5  # for each sentence, so that the output grows no faster than the input

Sentences = tuple[str, str]


def swapped(given: Sequence[Sentences]) -> Iterator[Sentences]:
    return ((hypothesis, premise) for premise, hypothesis in given)


def recombined(given: Sequence[Sentences]) -> Iterator[Sentences]:
    """Pairs of two hypotheses that share a premise."""
    hypotheses = defaultdict(list)
    for premise, hypothesis in given:
        hypotheses[premise].append(hypothesis)
    for premise, hypothesis in given:
        yield from ((hypothesis, other) for other in hypotheses[premise][:_MOST_PARTNERS])


def negated(given: Sequence[Sentences], rng: random.Random) -> Iterator[Sentences]:
    for premise, hypothesis in given:
        if (denial := edits.negated(hypothesis)) != hypothesis:
            both = edits.negated(premise), denial
            yield rng.choice([(premise, denial), (hypothesis, denial), (denial, hypothesis), both])


def substituted(given: Sequence[Sentences], rng: random.Random, path: str) -> Iterator[Sentences]:
    """A hypothesis with one word changed, after its premise and after itself."""
    vectors = load_vectors(VectorsConfig(path=path))
    change = edits.Substituter(itertools.chain.from_iterable(given), vectors)
    for premise, hypothesis in given:
        yield from ((first, change(hypothesis, rng)) for first in (premise, hypothesis))


def new_pairs(
    given: Sequence[Sentences],
    kinds: Iterable[str],
    excluded: Iterable[str],
    seed: int = 0,
    vectors: str = "",
) -> list[Sentences]:
    rng, barred, known = random.Random(seed), set(map(_key, excluded)), set(given)
    sources = (
        swapped(given),
        recombined(given),
        negated(given, rng),
        substituted(given, rng, vectors),
    )
    of_kind = dict(zip(_KINDS, sources, strict=True))
    made = dict.fromkeys(pair for kind in kinds for pair in of_kind[kind])
    usable = {text for text in set().union(*made) if _key(text) not in barred}
    return [pair for pair in made if pair not in known and len(usable.intersection(pair)) == 2]


def _key(sentence: str) -> str:
    """Sentences that differ only in case, spaces or punctuation count as the same."""
    return "".join(filter(str.isalnum, normalize(sentence).casefold()))


def write(flags: argparse.Namespace) -> None:
    check_output(flags.output, [flags.data, *flags.exclude])
    if not flags.output.endswith(".jsonl"):
        raise EsimError(f"the output is JSON Lines; name {flags.output} .jsonl")
    if flags.count < 0:
        raise EsimError("--count must be at least 0")
    if "substituted" in flags.kinds and not flags.vectors:
        raise EsimError("--kinds substituted needs --vectors, to find words that are alike")
    options = file_options(flags)
    given = [Pair(*pair[:3]) for pair in read_pairs(flags.data, options)]
    held = (pair for path in flags.exclude for pair in read_pairs(path, options, labelled=False))
    excluded = (text for pair in held for text in pair[:2])
    made = new_pairs([p[:2] for p in given], flags.kinds, excluded, flags.seed, flags.vectors)
    random.Random(flags.seed).shuffle(made)
    made, given = made[: flags.count or len(given)], [] if flags.only_new else given
    with writing(flags.output) as stream:
        for pair in itertools.chain(given, itertools.starmap(Pair, made)):
            row = dict(zip(("premise", "hypothesis", "label"), pair, strict=False))
            text = json.dumps(row, ensure_ascii=False)
            stream.write(text.encode(errors="backslashreplace") + b"\n")
    log.info("wrote %d given pairs and %d new ones", len(given), len(made))


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--data", required=True, metavar="FILE", help="the training pairs")
    add("--exclude", required=True, nargs="+", metavar="FILE", help="no new pair has their text")
    add("--output", required=True, metavar="FILE.jsonl")
    add("--kinds", nargs="+", choices=_KINDS, default=_KINDS[:2])
    add("--vectors", default="", help="for substituted: a file, or glove.840B.300d")
    add("--only-new", action="store_true", help="leave the given pairs out")
    add("--count", type=int, default=0, help="the most new pairs; default: as many as are given")
    add("--seed", type=int, default=0)
    add_file_options(parser)
    return run_script(write, parser.parse_args(arguments))


if __name__ == "__main__":
    raise SystemExit(main())

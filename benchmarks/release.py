"""Time this checkout and an earlier release in alternation.

    git worktree add ../release 5fa8148
    python -m benchmarks.release ../release --mrpc mrpc_train.txt \\
        --train train.tsv --dev dev.tsv --vectors vectors.txt

`--mrpc` times a first `fit` of `match`. The other three files time training and scoring `snli`.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

Measures = dict[str, float]
Ask = Callable[..., Measures]

_HERE = Path(__file__).absolute().parent
# With these, `match` has the network and the pairs that it had in 0.2.
_SAME_NETWORK = {"vectors.width": 128, "train.negatives": 2}
# 0.2's `fit` tuned glibc's allocator. These variables do the same from outside.
_TUNED_ALLOCATOR = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
}


@contextlib.contextmanager
def started(checkout: Path, cache: str, **variables: str) -> Iterator[Ask]:
    """Start a worker on a checkout's code."""
    environment = os.environ | variables | {"PYTHONPATH": str(checkout), "ESIM_CACHE_DIR": cache}
    command = [sys.executable, "-P", str(_HERE / "release_worker.py")]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:

        def ask(*question: Any) -> Measures:
            assert process.stdin and process.stdout
            print(json.dumps(question), file=process.stdin, flush=True)
            return dict(json.loads(process.stdout.readline()))

        yield ask


def report(title: str, rounds: Sequence[Sequence[Measures]]) -> None:
    """Print each measure's geometric mean for this checkout and the release, and their ratio."""
    print(title)
    for key in rounds[0][0]:
        now, then = (statistics.geometric_mean(r[side][key] for r in rounds) for side in (0, 1))
        ratios = ", ".join(f"{ours[key] / theirs[key]:.2f}" for ours, theirs in rounds)
        print(f"  {key:20}{now:9.3f} against {then:9.3f}: {now / then:.3f} ({ratios})", flush=True)


def first_fit(checkout: Path, file: str, settings: dict[str, Any], **variables: str) -> Measures:
    """Fit `match` in a new process, with empty caches."""
    with tempfile.TemporaryDirectory() as cache, started(checkout, cache, **variables) as ask:
        return ask("fit", file, "match", settings | {"train.log_every": 10})


def compare_fits(checkouts: Sequence[Path], flags: argparse.Namespace) -> None:
    """Time `match` as it ships, with the release's network, and with its allocator too."""
    shipped = []
    same = []
    tuned = []
    for _ in range(flags.rounds):
        release = first_fit(checkouts[1], flags.mrpc, {})
        shipped.append([first_fit(checkouts[0], flags.mrpc, {}), release])
        same.append([first_fit(checkouts[0], flags.mrpc, _SAME_NETWORK), release])
        ours = first_fit(checkouts[0], flags.mrpc, _SAME_NETWORK, **_TUNED_ALLOCATOR)
        tuned.append([ours, release])
    report("A first fit of match", shipped)
    report("The same, with the release's network", same)
    report("And with the release's allocator", tuned)


def compare_snli(checkouts: Sequence[Path], flags: argparse.Namespace) -> None:
    """Train `snli` for some steps, and score a file, a round at a time on each side."""
    settings = {"data.train": flags.train, "data.dev": flags.dev, "vectors.path": flags.vectors}
    settings |= {"train.log_every": 5}
    training = []
    scoring = []
    with contextlib.ExitStack() as stack:
        folders = [stack.enter_context(tempfile.TemporaryDirectory()) for _ in checkouts]
        sides = [
            stack.enter_context(started(*pair)) for pair in zip(checkouts, folders, strict=True)
        ]
        for done in range(flags.rounds):
            limited = settings | {"train.max_steps": flags.steps * (done + 1)}
            runs = zip(sides, folders, strict=True)
            training.append(
                [ask("train", "snli", limited, f"{folder}/run") for ask, folder in runs]
            )
        for _ in range(2 * flags.rounds + 1):
            scoring.append([ask("score", flags.dev) for ask in sides])
    report("Training snli", training)
    report("Scoring from raw text, once compiled", scoring[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("release", type=Path, help="a checkout of the release")
    add("--mrpc", help="MRPC's training file")
    add("--train", help="SNLI pairs")
    add("--dev", help="SNLI pairs to score")
    add("--vectors", help="300 wide, in GloVe's text format")
    add("--rounds", type=int, default=3)
    add("--steps", type=int, default=60, help="training steps a round")
    flags = parser.parse_args()
    if not flags.mrpc and not (flags.train and flags.dev and flags.vectors):
        parser.error("give --mrpc, or --train, --dev and --vectors")
    checkouts = _HERE.parent, flags.release.absolute()
    if flags.mrpc:
        compare_fits(checkouts, flags)
    if flags.train:
        compare_snli(checkouts, flags)


if __name__ == "__main__":
    main()

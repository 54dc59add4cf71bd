"""Write an input that is too large to keep, as gzipped CSV.

python -m benchmarks.large_inputs wide    # writes wide.csv.gz in the current folder
"""

import argparse
import gzip
from collections.abc import Callable, Iterator

HEADER = "premise,hypothesis,label"
ROW = "A cat naps on the sofa.,An animal is resting.,yes"


def long_row() -> Iterator[str]:
    """One row over 30 million lines. No line and no field is long."""
    yield f"{HEADER}\n{ROW}"
    for _ in range(300):
        yield ',"one more\n"' * 100_000
    yield "\n"


def wide() -> Iterator[str]:
    """A million columns without names, within the limit on a line."""
    for line in HEADER, ROW:
        yield line + "," * 1_000_000 + "\n"


def equal_names() -> Iterator[str]:
    """5,000 columns with the same name."""
    yield HEADER + ",note" * 5_000 + "\n"
    yield ROW + ",x" * 5_000 + "\n"


def blank_lines() -> Iterator[str]:
    """Two pairs with 1 GB of blank lines between them."""
    yield f"{HEADER}\n{ROW}\n"
    for _ in range(1_000):
        yield "\n" * 1_000_000
    yield f"{ROW}\n"


def marks() -> Iterator[str]:
    """A letter with 500,000 combining marks, in an order that normalising must change."""
    run = "\u0301" * 250_000 + "\u0316" * 250_000
    yield f"{HEADER}\nA cat{run} naps.,An animal is resting.,yes\n"


def many_labels() -> Iterator[str]:
    """1,000 labels, with three pairs each."""
    yield f"{HEADER}\n"
    for row in range(3_000):
        yield f"Parcel {row} is on a shelf.,The parcel is stored.,shelf{row % 1_000}\n"


def fat_columns() -> Iterator[str]:
    """8,192 short pairs, each with 250 kB in a column that is only passed on."""
    yield f"{HEADER},page\n"
    for _ in range(8_192):
        yield f"{ROW},{'word ' * 50_000}\n"


KINDS: dict[str, Callable[[], Iterator[str]]] = {
    make.__name__.replace("_", "-"): make
    for make in (long_row, wide, equal_names, blank_lines, marks, many_labels, fat_columns)
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Write KIND.csv.gz in the current folder.")
    parser.add_argument("kind", choices=KINDS)
    kind = parser.parse_args().kind
    with gzip.open(f"{kind}.csv.gz", "wt", compresslevel=1, encoding="utf-8", newline="") as file:
        file.writelines(KINDS[kind]())


if __name__ == "__main__":
    main()

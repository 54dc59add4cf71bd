"""Packing sentences end to end into rows, so that a batch has one shape and little padding."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int


class Placement(NamedTuple):
    rows: int
    row: Int[np.ndarray, "sentences"]
    offset: Int[np.ndarray, "sentences"]


def place(lengths: Int[np.ndarray, "sentences"], steps: int) -> Placement:
    """Row by row: the longest sentence that is left, and then those that best fill the gap."""
    row, offset = [0] * len(lengths), [0] * len(lengths)
    waiting: dict[int, list[int]] = {}  # by length, longest first
    for sentence, length in sorted(enumerate(lengths.tolist()), key=lambda item: -item[1]):
        if length:
            waiting.setdefault(length, []).append(sentence)
    rows = 0
    while waiting:
        pattern = _fullest_row(waiting, steps)
        for _ in range(min(len(waiting[length]) // pattern.count(length) for length in pattern)):
            used = 0
            for length in pattern:
                sentence = waiting[length].pop()
                row[sentence], offset[sentence], used = rows, used, used + length
            rows += 1
        waiting = {length: sentences for length, sentences in waiting.items() if sentences}
    return Placement(rows, np.array(row, int), np.array(offset, int))


def _fullest_row(waiting: dict[int, list[int]], steps: int) -> list[int]:
    """A subset sum, with bit n set where a total of n can be made. Short ones are used last."""
    longest = next(iter(waiting))
    gap = steps - longest
    totals, tried = 1, []
    for length, sentences in waiting.items():
        for _ in range(min(len(sentences) - (length == longest), gap // length)):
            tried.append((length, totals))
            totals |= totals << length
        if totals >> gap & 1:
            break
    total, pattern = (totals & ((2 << gap) - 1)).bit_length() - 1, [longest]
    for length, without_it in reversed(tried):
        if not without_it >> total & 1:
            pattern.append(length)
            total -= length
    return pattern


def packing_grid(
    lengths: Int[np.ndarray, "sentences"], placement: Placement, steps: int, rows: int
) -> Int[np.ndarray, "steps rows"]:
    """For each slot, `sentence * steps + position` of its token, or -1."""
    sentence, position = np.nonzero(np.arange(steps) < lengths[:, None])
    grid = np.full((steps, rows), -1, np.int32)
    grid[placement.offset[sentence] + position, placement.row[sentence]] = (
        sentence * steps + position
    )
    return grid

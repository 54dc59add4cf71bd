"""Pack sentences end to end into rows, so that a batch has one shape and little padding."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int


class Placement(NamedTuple):
    """How many rows some sentences need, and where each sentence begins."""

    rows: int
    row: Int[np.ndarray, "sentences"]
    offset: Int[np.ndarray, "sentences"]


def place(lengths: Int[np.ndarray, "sentences"], seq_len: int) -> Placement:
    """Fill each row with the longest sentence that is left, and those that best fill the gap."""
    row = [0] * len(lengths)
    offset = [0] * len(lengths)
    waiting: dict[int, list[int]] = {}  # by length, longest first
    for sentence, length in sorted(enumerate(lengths.tolist()), key=lambda item: -item[1]):
        if length:
            waiting.setdefault(length, []).append(sentence)
    rows = 0
    while waiting:
        pattern = _fullest_row(waiting, seq_len)
        for _ in range(min(len(waiting[length]) // pattern.count(length) for length in pattern)):
            used = 0
            for length in pattern:
                sentence = waiting[length].pop()
                row[sentence] = rows
                offset[sentence] = used
                used += length
            rows += 1
        waiting = {length: sentences for length, sentences in waiting.items() if sentences}
    return Placement(rows, np.array(row, int), np.array(offset, int))


def _fullest_row(waiting: dict[int, list[int]], seq_len: int) -> list[int]:
    """Return the lengths that best fill a row: a subset sum that uses short sentences last."""
    longest = next(iter(waiting))
    gap = seq_len - longest
    totals = 1  # bit n is set where a total of n can be made
    tried = []
    for length, sentences in waiting.items():
        for _ in range(min(len(sentences) - (length == longest), gap // length)):
            tried.append((length, totals))
            totals |= totals << length
        if totals >> gap & 1:
            break
    total = (totals & ((2 << gap) - 1)).bit_length() - 1
    pattern = [longest]
    for length, without_it in reversed(tried):
        if not without_it >> total & 1:
            pattern.append(length)
            total -= length
    return pattern


def packing_grid(
    lengths: Int[np.ndarray, "sentences"], placement: Placement, seq_len: int, rows: int
) -> Int[np.ndarray, "seq_len rows"]:
    """Return `sentence * seq_len + position` of each slot's token, or -1 for an empty slot."""
    sentence, position = np.nonzero(np.arange(seq_len) < lengths[:, None])
    grid = np.full((seq_len, rows), -1, np.int32)
    grid[placement.offset[sentence] + position, placement.row[sentence]] = (
        sentence * seq_len + position
    )
    return grid

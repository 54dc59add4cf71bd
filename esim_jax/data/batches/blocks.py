"""Cutting a stream of pairs into blocks of bounded size."""

import threading
from collections.abc import Iterable, Iterator

from esim_jax.data.pairs import Pair

_MOST_PAIRS, _MOST_CHARACTERS = 8192, 1 << 24


class _Block(list[Pair]):
    characters = 0

    def add(self, pair: Pair) -> None:
        self.append(pair)
        self.characters += pair.size

    def is_full(self) -> bool:
        return len(self) >= _MOST_PAIRS or self.characters > _MOST_CHARACTERS


def in_blocks(pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
    block = _Block()
    for pair in pairs:
        block.add(pair)
        if block.is_full():
            yield block
            block = _Block()
    if block:
        yield block


def as_they_arrive(pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
    """Each block has whatever came in while the one before was being scored."""
    waiting, changed = _Block(), threading.Condition()
    ending: list[BaseException | None] = []

    def read() -> None:
        failure = None
        try:
            for pair in pairs:
                with changed:
                    changed.wait_for(lambda: not waiting.is_full())
                    waiting.add(pair)
                    changed.notify()
        except BaseException as error:
            failure = error
        with changed:
            ending.append(failure)
            changed.notify()

    threading.Thread(target=read, daemon=True).start()
    while True:
        with changed:
            changed.wait_for(lambda: waiting or ending)  # noqa: B023
            block, waiting = waiting, _Block()
            changed.notify()
        if not block:
            break
        yield block
    if ending[0]:
        raise ending[0]

"""One numbering of the names, texts or tracks that several processes each numbered for themselves."""

from collections.abc import Hashable, Sequence
from typing import TypeVar

import numpy as np

from torchwhy.trace.arrays import Ints
from torchwhy.trace.numbering import numbered

_Symbol = TypeVar("_Symbol", bound=Hashable)


def merge(lists: Sequence[list[_Symbol]], turns: Sequence[tuple[int, int]]) -> tuple[list[_Symbol], list[Ints]]:
    """One list, and for each given list the new number of each of its own.

    `turns` has, for each chunk of the file, which list grew and to what length. Numbers follow that order, so no
    tie is ever broken by which process happened to decode which chunk.
    """
    if len(lists) == 1:
        return lists[0], [np.arange(len(lists[0]))]
    symbols: list[_Symbol] = []
    taken, lengths = [0] * len(lists), []
    for owner, stop in turns:
        symbols += lists[owner][taken[owner] : stop]
        lengths.append(stop - taken[owner])
        taken[owner] = stop
    merged, numbers = numbered(symbols)
    owners = np.repeat([owner for owner, _ in turns], lengths)
    return merged, np.split(numbers[np.argsort(owners, kind="stable")], np.cumsum(taken)[:-1])

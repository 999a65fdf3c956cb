"""One numbering of the names, texts or tracks that several processes each numbered for themselves."""

from collections.abc import Hashable, Sequence
from itertools import compress
from typing import TypeVar

import numpy as np

from torchwhy.trace.arrays import Ints, places_in_runs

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
    first = _first_equal(symbols)
    is_new = first == np.arange(len(first))
    numbers, owners = (np.cumsum(is_new) - 1)[first], np.repeat([owner for owner, _ in turns], lengths)
    by_owner = np.split(numbers[np.argsort(owners, kind="stable")], np.cumsum(taken)[:-1])
    return list(compress(symbols, is_new.tobytes())), by_owner


def _first_equal(symbols: Sequence[Hashable]) -> Ints:
    """For each symbol, the first that equals it. Sorting a million hashes takes a third of the time of a dict."""
    hashes = np.fromiter(map(hash, symbols), np.int64, len(symbols))
    first: Ints = np.arange(len(symbols))
    rows = np.argsort(hashes, kind="stable")
    while len(rows):  # again only for those whose hash is that of another symbol
        place = places_in_runs(hashes[rows])[1]
        first[rows] = rows[np.arange(len(rows)) - place]
        later = rows[place > 0]
        rows = later[[symbols[a] != symbols[b] for a, b in zip(later.tolist(), first[later].tolist(), strict=True)]]
    return first

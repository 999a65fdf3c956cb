"""Numbers up to millions of names, equal ones alike. Sorting their hashes takes a fraction of the time of a dict."""

from collections.abc import Hashable, Sequence
from itertools import compress
from typing import TypeVar

import numpy as np

from torchwhy.trace.arrays import Ints, places_in_runs

_Symbol = TypeVar("_Symbol", bound=Hashable)


def numbered(symbols: Sequence[_Symbol]) -> tuple[list[_Symbol], Ints]:
    """The distinct symbols in order of their first use, and the place of each given one among them."""
    first = _first_equal(symbols)
    is_new = first == np.arange(len(first))
    return list(compress(symbols, is_new.tobytes())), (np.cumsum(is_new) - 1)[first]


def _first_equal(symbols: Sequence[Hashable]) -> Ints:
    hashes = np.fromiter(map(hash, symbols), np.int64, len(symbols))
    first: Ints = np.arange(len(symbols))
    ordered = np.sort(hashes)
    repeated = np.append(ordered[1:][ordered[1:] == ordered[:-1]], ordered[-1:])  # the largest ends every search
    rows = np.flatnonzero(repeated[np.searchsorted(repeated, hashes)] == hashes)
    rows = rows[np.argsort(hashes[rows], kind="stable")]
    while len(rows):  # again only for those whose hash is that of another symbol
        place = places_in_runs(hashes[rows])[1]
        first[rows] = rows[np.arange(len(rows)) - place]
        later = rows[place > 0]
        rows = later[[symbols[a] != symbols[b] for a, b in zip(later.tolist(), first[later].tolist(), strict=True)]]
    return first

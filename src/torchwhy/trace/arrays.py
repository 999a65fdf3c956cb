"""Small array operations that the model and the analysis share."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.signedinteger[Any]]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

NONE = -1  # in a column of row numbers: no such row
FOREVER = 2**62
ALWAYS = -FOREVER // 2, FOREVER // 2  # a start and an end, whose distance does not overflow


def distinct(values: Ints) -> Ints:
    """Sorted distinct values. `np.unique` is slower, and imports `numpy.ma` on first use."""
    ordered = np.sort(values)
    return ordered[run_starts(ordered)]


def run_starts(values: Ints) -> Ints:
    """Where each run of equal values begins."""
    changed = np.ones(len(values), dtype=bool)
    changed[1:] = values[1:] != values[:-1]
    return np.flatnonzero(changed)


def runs(values: Ints) -> Iterator[tuple[int, slice]]:
    """Each run of equal values, as the value and its slice."""
    bounds = [*run_starts(values).tolist(), len(values)]
    for first, stop in pairwise(bounds):
        yield int(values[first]), slice(first, stop)


def groups(keys: Ints) -> Iterator[tuple[int, Ints]]:
    """Each distinct key with its row numbers, in order."""
    order = np.argsort(keys, kind="stable")
    for key, part in runs(keys[order]):
        yield key, order[part]


def take(values: Ints, rows: Ints, missing: int = NONE) -> Ints:
    """`values[rows]`, with `missing` where a row is NONE."""
    if len(rows) >= len(values):
        return np.append(values, missing)[rows]
    return np.where(rows == NONE, np.int64(missing), values[rows])


def flag(mask: Mask, rows: Ints) -> Mask:
    """`mask[rows]`, false where a row is NONE."""
    return np.append(mask, False)[rows]


def mask_of(rows: Ints, size: int) -> Mask:
    """True at the given rows. NONE among them is ignored."""
    chosen = np.zeros(size + 1, dtype=bool)
    chosen[rows] = True
    return chosen[:-1]


def sum_by(keys: Ints, values: Ints, size: int) -> Ints:
    """Exact integer sums of `values` for the keys 0 to size - 1. Rows with the key NONE are left out."""
    sums = np.zeros(size + 1, dtype=np.int64)
    np.add.at(sums, keys, values.astype(np.int64, copy=False))
    return sums[:size]


def find(keys: Ints, wanted: Ints) -> Ints:
    """For each wanted value, the first row of `keys` that holds it, or NONE."""
    if not len(keys):
        return np.full(len(wanted), NONE)
    order = np.argsort(keys, kind="stable")
    rows = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
    return np.where(keys[rows] == wanted, rows, NONE)


def map_names(names: Sequence[str], codes: Ints, function: Callable[[str], int]) -> Ints:
    """`function` of each row's name, called once for each name in use."""
    return _by_name(names, codes, function, np.int64)[codes]


def _by_name(names: Sequence[str], codes: Ints, function: Callable[[str], object], dtype: type) -> NDArray[Any]:
    used = np.flatnonzero(mask_of(codes, len(names)))
    table: NDArray[Any] = np.zeros(len(names), dtype=dtype)
    table[used] = np.fromiter(map(function, map(names.__getitem__, used.tolist())), dtype, len(used))
    return table


def match_names(names: Sequence[str], codes: Ints, test: Callable[[str], object]) -> Mask:
    """Which rows have a name that passes `test`."""
    return _by_name(names, codes, test, bool)[codes]


def median(values: Ints | Floats) -> float:
    """The median of at least one value. `np.median` imports `numpy.ma` on first use."""
    ordered = np.sort(values)
    return (float(ordered[len(ordered) // 2]) + float(ordered[(len(ordered) - 1) // 2])) / 2


def number_rows(*columns: Ints) -> tuple[Ints, Ints]:
    """A number for each distinct row of these columns of codes, in their order, and for each one row that has it."""
    number: Ints = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        size = int(column.max(initial=0)) + 2
        if int(number.max(initial=0)) * size > 2**60:
            number = np.searchsorted(distinct(number), number)
        number = number * size + column + 1
    keys = distinct(number)
    number = np.searchsorted(keys, number)
    example = np.empty(len(keys), dtype=np.int64)
    example[number] = np.arange(len(number))
    return number, example


def places_in_runs(values: Ints) -> tuple[Ints, Ints]:
    """For each row, the length of its run of equal values, and its position in that run."""
    first = run_starts(values)
    lengths = np.diff(np.append(first, len(values)))
    return np.repeat(lengths, lengths), np.arange(len(values)) - np.repeat(first, lengths)

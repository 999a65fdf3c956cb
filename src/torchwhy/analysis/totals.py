"""Sums calls into rows: one for each name, or one for each chain of names."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from torchwhy.analysis.views import Calls
from torchwhy.errors import TorchwhyError
from torchwhy.trace import nesting
from torchwhy.trace.arrays import NONE, Floats, Ints, distinct, groups, sum_by, take
from torchwhy.trace.numbering import numbered

MAX_TREE_DEPTH = 5000


class Totals(msgspec.Struct):
    names: list[str]
    parent: Ints  # all NONE unless the rows are a tree
    calls: Ints
    ns: dict[str, Ints | Floats]


def by_name(calls: Calls) -> Totals:
    names, name = _merge_equal_names(calls)
    return _sum(calls, name, names, np.full(len(names), NONE), as_tree=False)


def by_chain(calls: Calls) -> Totals:
    names, name = _merge_equal_names(calls)
    # A call that passes through the dispatcher again is no new link in the chain.
    again = ~calls.counted & (take(name, calls.parent) == name)
    depth = nesting.depths(calls.parent)
    if depth.max(initial=0) > MAX_TREE_DEPTH:
        raise TorchwhyError(f"Calls nest over {MAX_TREE_DEPTH:,} deep, which is past the limit for a tree.")
    chain = np.full(len(name) + 1, NONE)
    found: list[Ints] = [np.empty(0, np.int64)]
    count = 0
    for _, level in groups(depth):
        repeated, level = level[again[level]], level[~again[level]]
        chain[repeated] = chain[calls.parent[repeated]]
        key = (chain[calls.parent[level]] + 1) * len(names) + name[level]
        found.append(distinct(key))
        chain[level] = count + np.searchsorted(found[-1], key)
        count += len(found[-1])
    # Folded links let one chain turn up at two depths.
    keys = np.concatenate(found)
    parent, last_name = keys // len(names) - 1, keys % len(names)
    same, first_seen = np.arange(count + 1), dict[tuple[int, int], int]()
    same[count] = NONE
    if again.any():
        for row, (above, code) in enumerate(zip(parent.tolist(), last_name.tolist(), strict=True)):
            same[row] = first_seen.setdefault((int(same[above]), code), row)
    return _sum(calls, same[chain[:-1]], [names[code] for code in last_name.tolist()], same[parent], as_tree=True)


def sum_over_ranks(ranks: Iterable[Totals]) -> Totals:
    """Rows with the same chain of names are one. The median becomes the mean of the ranks', weighted by calls."""
    rows: dict[tuple[int, str], int] = {}
    calls, ns = np.empty(0, np.int64), dict[str, Any]()
    for own in ranks:
        merged: list[int] = []
        for above, name in zip(own.parent.tolist(), own.names, strict=True):
            merged.append(rows.setdefault((NONE if above == NONE else merged[above], name), len(rows)))
        calls = np.pad(calls, (0, len(rows) - len(calls)))
        np.add.at(calls, merged, own.calls)
        for column, values in own.ns.items():
            ns[column] = np.pad(total := ns.get(column, values[:0]), (0, len(rows) - len(total)))
            combine = np.maximum if column.startswith("max") else np.add
            combine.at(ns[column], merged, values * own.calls if column.startswith("median") else values)
    ns |= {column: values / np.maximum(calls, 1) for column, values in ns.items() if column.startswith("median")}
    return Totals([name for _, name in rows], np.array([above for above, _ in rows], dtype=np.int64), calls, ns)


def _merge_equal_names(calls: Calls) -> tuple[list[str], Ints]:
    used = distinct(calls.name)
    codes = np.zeros(len(calls.names), dtype=np.int64)
    names, codes[used] = numbered([calls.names[code] for code in used.tolist()])
    return names, codes[calls.name]


def _sum(calls: Calls, key: Ints, names: list[str], parent: Ints, as_tree: bool) -> Totals:
    size = len(names)
    count = np.bincount(key[calls.counted], minlength=size)
    in_total = np.where(calls.counted if as_tree else calls.outermost, key, NONE)
    ns: dict[str, Ints | Floats] = {
        "self_cpu": sum_by(key, calls.self_cpu, size),
        "cpu_total": sum_by(in_total, calls.cpu_total, size),
        "self_device": sum_by(key, calls.self_device, size),
        "device_total": sum_by(in_total, calls.device_total, size),
    }
    first = np.cumsum(count) - count
    for side, times in (
        ("cpu", calls.cpu_total[calls.counted]),
        ("device", calls.device_total[calls.counted]),
    ):
        ordered = np.append(times[np.lexsort((times, key[calls.counted]))] if times.any() else times, 0)
        ns[f"median_{side}"] = (ordered[first + (count - 1) // 2] + ordered[first + count // 2]) / 2
        ns[f"max_{side}"] = ordered[first + count - 1]
    return Totals(names, parent, count, ns)

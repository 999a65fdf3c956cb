"""The answer of `table`: summed, filtered and sorted rows."""

from collections import defaultdict
from typing import Any

import msgspec
import numpy as np

from torchwhy.analysis import totals as summing
from torchwhy.analysis.scope import Scope
from torchwhy.analysis.views import VIEWS, Selection, dispatch_chains
from torchwhy.errors import TorchwhyError
from torchwhy.results.caveats import rank_notes
from torchwhy.results.memory_table import memory_columns
from torchwhy.trace import nesting
from torchwhy.trace.arrays import NONE, Ints, Mask
from torchwhy.trace.events import Events
from torchwhy.trace.kinds import Note

SORTS = ("self_cpu", "cpu_total", "self_device", "device_total", "calls", "median", "max", "name")


class Table(msgspec.Struct, frozen=True):
    """Times are microseconds. Only the self times have shares, so no column adds up to over 100%."""

    by: str
    sort: str
    columns: dict[str, list[Any]]  # a tree also has `depth`, and each parent precedes its children
    self_cpu_us: float  # of all rows, those filtered out included
    self_device_us: float
    health: list[Note]


class Query(msgspec.Struct, frozen=True):
    by: str
    sort: str | None
    contains: str | None
    tree: bool

    def __post_init__(self) -> None:
        for option, value, known in (("view", self.by, [*VIEWS, "memory"]), ("sort", self.sort or "name", SORTS)):
            if value not in known:
                raise TorchwhyError(f"There is no {option} {value!r}: choose from {', '.join(known)}.")


def tabulate(events: Events, scope: Scope, query: Query) -> Table:
    notes = [*events.health, *rank_notes(events)]
    if query.by != "memory":
        return present(totals_of(events, scope, query), query, notes)
    if query.sort or query.tree or scope.phase:
        raise TorchwhyError("The table of memory is a list by size: it has no other order, no tree and no phase.")
    return Table("memory", "bytes", memory_columns(events, scope, query.contains), 0, 0, notes)


def totals_of(events: Events, scope: Scope, query: Query) -> summing.Totals:
    selection = Selection(events, scope)
    if query.by == "kernel" and not len(events.device):
        raise TorchwhyError("This trace has no kernels: it holds work on the CPU only.")
    view = dispatch_chains if query.tree and query.by in ("operator", "kernel") else VIEWS[query.by]
    return summing.by_chain(view(selection)) if query.tree else summing.by_name(view(selection))


def present(totals: summing.Totals, query: Query, notes: list[Note]) -> Table:
    by, sort, contains, tree = msgspec.structs.astuple(query)
    cpu_ns, device_ns = int(totals.ns["self_cpu"].sum()), int(totals.ns["self_device"].sum())
    side = "device" if device_ns else "cpu"
    sort = sort or (f"{side}_total" if tree or by in ("annotation", "module", "function") else f"self_{side}")
    rows = _sorted(totals, sort, side)
    rows = rows[(totals.calls[rows] > 0) & _matching(totals, contains)[rows]]
    rows, depth = _depth_first(rows, totals.parent) if tree else (rows, [])
    us = {f"{column}_us": (values[rows] / 1000).tolist() for column, values in totals.ns.items()}
    columns = {
        "name": [totals.names[row] for row in rows.tolist()],
        "calls": totals.calls[rows].tolist(),
        **us,
        "self_cpu_share": (totals.ns["self_cpu"][rows] / max(cpu_ns, 1)).tolist(),
        "self_device_share": (totals.ns["self_device"][rows] / max(device_ns, 1)).tolist(),
        **({"depth": depth} if tree else {}),
    }
    return Table(by, sort, columns, cpu_ns / 1000, device_ns / 1000, notes)


def _sorted(totals: summing.Totals, sort: str, side: str) -> Ints:
    rows = np.array(sorted(range(len(totals.names)), key=totals.names.__getitem__), dtype=np.int64)
    if sort == "name":
        return rows
    key = totals.calls if sort == "calls" else totals.ns[f"{sort}_{side}" if sort in ("median", "max") else sort]
    tie = totals.ns["self_cpu" if sort.startswith("self") else "cpu_total"]
    return rows[np.lexsort((-tie[rows], -key[rows]))]


def _matching(totals: summing.Totals, contains: str | None) -> Mask:
    """The rows whose name holds the text; in a tree, also the chains that lead to them and from them."""
    if not contains:
        return np.ones(len(totals.names), dtype=bool)
    wanted = contains.casefold()
    match = np.array([wanted in name.casefold() for name in totals.names], dtype=bool)
    above = nesting.holding(totals.parent, match)
    return np.asarray(above | nesting.inside(totals.parent, match))


def _depth_first(rows: Ints, parent: Ints) -> tuple[Ints, list[int]]:
    children: dict[int, list[int]] = defaultdict(list)
    for row, above in zip(rows[::-1].tolist(), parent[rows[::-1]].tolist(), strict=True):
        children[above].append(row)
    order, depths, pending = [], [], [(row, 0) for row in children[NONE]]
    while pending:
        row, depth = pending.pop()
        order.append(row)
        depths.append(depth)
        pending += [(child, depth + 1) for child in children[row]]
    return np.array(order, dtype=np.int64), depths

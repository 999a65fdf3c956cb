"""The report's tables and flame graphs."""

from typing import Any

import msgspec
import numpy as np

from torchwhy.analysis import totals as summing
from torchwhy.analysis.views import VIEWS, Selection
from torchwhy.errors import TorchwhyError
from torchwhy.knowledge.kernels import short_name
from torchwhy.results.report.describe import without_folder
from torchwhy.results.report.sheet import shown
from torchwhy.trace.arrays import NONE

MAX_ROWS = 3_000
MAX_BOXES = 2_500

_SHORTENERS = {"kernel": short_name, "function": without_folder}


class Rows(msgspec.Struct, frozen=True):
    """The heaviest of `count` rows. Times are nanoseconds. `missing` says what to record, where there are none."""

    key: str
    count: int = 0
    columns: dict[str, list[Any]] = {}
    missing: str = ""


class Flame(msgspec.Struct, frozen=True):
    """Boxes, each after its parent. `start` and `share` are parts of the whole width."""

    key: str
    side: str  # "cpu" or "device"
    name: list[str]
    short: list[str]
    parent: list[int]
    start: list[float]
    share: list[float]
    total: list[int]
    own: list[int]
    calls: list[int]


def tables_and_flames(selection: Selection) -> tuple[list[Rows], list[Flame]]:
    tables, flames = [], []
    # Where there are no lines, functions are the nearest thing.
    for key in ("operator", "kernel", "module", "line" if selection.events.lines is not None else "function"):
        try:
            calls = VIEWS[key](selection)
        except TorchwhyError as error:
            tables.append(Rows(key, missing=str(error)))
            continue
        tables.append(_rows(key, summing.by_name(calls)))
        if key not in ("operator", "kernel") and len(calls.parent):
            try:
                tree = summing.by_chain(calls)
            except TorchwhyError:  # nested past the limit, which the table does not mind
                continue
            flames += [_flame(key, side, tree) for side in ("device", "cpu") if tree.ns[f"self_{side}"].any()]
    return tables, flames


def _rows(key: str, totals: summing.Totals) -> Rows:
    used = np.flatnonzero(totals.calls)
    if not len(used):
        activity = "CUDA" if key == "kernel" else "CPU"
        return Rows(key, missing=f"This trace has no {key}s. If the job runs any, record ProfilerActivity.{activity}.")
    sides = [side for side in ("cpu", "device") if totals.ns[f"self_{side}"].any()] or ["cpu"]
    shares = {side: totals.ns[f"self_{side}"] / max(totals.ns[f"self_{side}"].sum(), 1) for side in sides}
    weight = sum(totals.ns[f"{side}_total"] / max(totals.ns[f"self_{side}"].sum(), 1) for side in sides)
    rows = used[np.argsort(-np.asarray(weight)[used], kind="stable")[:MAX_ROWS]]
    names = [shown(totals.names[row]) for row in rows.tolist()]
    columns: dict[str, list[Any]] = {"name": names, "calls": totals.calls[rows].tolist()}
    if key in _SHORTENERS:
        columns["short"] = list(map(_SHORTENERS[key], names))
    for side in sides:
        columns[f"self_{side}"] = totals.ns[f"self_{side}"][rows].tolist()
        columns[f"share_{side}"] = shares[side][rows].round(6).tolist()
        if key != "kernel":
            columns[f"{side}_total"] = totals.ns[f"{side}_total"][rows].tolist()
    for figure in ("median", "max"):
        columns[f"{figure}_{sides[-1]}"] = totals.ns[f"{figure}_{sides[-1]}"][rows].tolist()
    return Rows(key, len(used), columns)


def _flame(key: str, side: str, tree: summing.Totals) -> Flame:
    total = tree.ns[f"{side}_total"].astype(np.int64)
    whole = max(int(total[tree.parent == NONE].sum()), 1)
    # A parent comes first and never takes less than its child, so the heaviest boxes are still a tree.
    heaviest = np.argsort(-total, kind="stable")[: min(MAX_BOXES, int((total > 0).sum()))]
    box_of, free = {NONE: NONE}, {NONE: 0}
    rows: list[int] = []
    parents, starts = [], []
    for row, above, ns in zip(heaviest.tolist(), tree.parent[heaviest].tolist(), total[heaviest].tolist(), strict=True):
        if above in box_of:
            box_of[row], free[row] = len(rows), free[above]
            free[above] += ns
            rows.append(row)
            parents.append(box_of[above])
            starts.append(free[row] / whole)
    names = [shown(tree.names[row]) for row in rows]
    figures = (column[rows].tolist() for column in (total / whole, total, tree.ns[f"self_{side}"], tree.calls))
    return Flame(key, side, names, list(map(without_folder, names)), parents, starts, *figures)

"""Groups the ranks that spend their time alike."""

import numpy as np

from torchwhy.trace.arrays import Floats, Ints

MAX_GROUPS = 6
ALIKE_SHARE = 0.08  # of the step, in any one cause


def group_alike(ledgers: Floats, apart: int | None) -> list[Ints]:
    """Rows of `ledgers`, the largest group first. The row `apart` gets a group of its own, the last."""
    rows = np.array([row for row in range(len(ledgers)) if row != apart], dtype=np.int64)
    radius = max(ALIKE_SHARE * float(ledgers.sum(axis=1).mean()), 1e-9)
    while (found := _within(ledgers, rows, radius)) is None:
        radius *= 1.5
    return sorted(found, key=lambda group: (-len(group), group[0])) + [np.array([apart])] * (apart is not None)


def most_typical(ledgers: Floats, rows: Ints) -> int:
    """The row nearest to the middle of these; of several as near, the first."""
    middle = np.sort(ledgers[rows], axis=0)[(len(rows) - 1) // 2]
    return int(rows[np.abs(ledgers[rows] - middle).sum(axis=1).round(6).argmin()])


def _within(ledgers: Floats, rows: Ints, radius: float) -> list[Ints] | None:
    found: list[Ints] = []
    while len(rows):
        if len(found) == MAX_GROUPS:
            return None
        near = np.abs(ledgers[rows] - ledgers[most_typical(ledgers, rows)]).max(axis=1) <= radius
        found.append(rows[near])
        rows = rows[~near]
    return found

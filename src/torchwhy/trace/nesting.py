"""Which event lies inside which, for whole columns at once."""

import numpy as np

from torchwhy.trace.arrays import FOREVER, NONE, Ints, Mask, flag, groups, mask_of, runs, take

SHALLOW = 32  # levels that are climbed one at a time; the rest are taken in doubling strides


def nesting_order(thread: Ints, start: Ints, end: Ints, last_key: Ints | None = None) -> Ints:
    """The order that puts rows by thread, then start, then longest first. Full ties keep their order."""
    order = np.argsort(start, kind="stable")
    narrow = np.int16 if thread.max(initial=0) < 2**15 else np.int64  # 16 bits get a radix sort
    order = order[np.argsort(thread.astype(narrow, copy=False)[order], kind="stable")]
    same = _repeats(start[order]) & _repeats(thread[order])
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same)) if same.any() else order[:0]
    rows = order[tied]
    keys = [] if last_key is None else [last_key[rows]]
    order[tied] = rows[np.lexsort((*keys, -end[rows], start[rows], thread[rows]))]
    return order


def _repeats(values: Ints) -> Mask:
    return np.asarray(values[1:] == values[:-1])


def find_parents(thread: Ints, start: Ints, end: Ints) -> Ints:
    """Each row's parent: the nearest earlier row of its thread that contains it. Needs `nesting_order`.

    This is the tree that PyTorch builds with a stack. Here each row instead guesses its neighbour and,
    while the guess is too short, takes over that row's own guess, which doubles the stride every round.
    """
    parent = np.arange(-1, len(start) - 1, dtype=np.int32)
    needed = end + (end <= start)
    for _, own in runs(thread):  # Without this, a long row of roots would take the most rounds.
        parent[own][np.append(True, np.maximum.accumulate(end[own])[:-1] < needed[own][1:])] = NONE
    rows = np.flatnonzero((end[:-1] < needed[1:]) & (parent[1:] != NONE)) + 1
    while len(rows):
        guess = parent[parent[rows]]
        parent[rows] = guess
        rows = rows[(guess != NONE) & (end[guess] < needed[rows])]
    return parent


def nearest(parent: Ints, wanted: Mask) -> Ints:
    """For each row, the closest wanted row among itself and its ancestors, or NONE."""
    found = np.where(wanted, np.arange(len(parent), dtype=parent.dtype), parent)
    settled = np.append(wanted, True)
    rows = np.flatnonzero(~settled[found])
    while len(rows):
        found[rows] = found[found[rows]]
        rows = rows[~settled[found[rows]]]
    return found


def nearest_to(parent: Ints, wanted: Mask, rows: Ints) -> Ints:
    """As `nearest`, for a few rows of many."""
    found = rows.copy()
    if not len(parent):
        return found
    climbing = np.flatnonzero((found != NONE) & ~wanted[found])
    for _ in range(SHALLOW):
        if not len(climbing):
            return found
        found[climbing] = above = parent[found[climbing]]
        climbing = climbing[(above != NONE) & ~wanted[above]]
    found[climbing] = nearest(parent, wanted)[found[climbing]]
    return found


def outermost(parent: Ints, wanted: Mask) -> Mask:
    """The wanted rows that lie inside no other wanted row."""
    result = wanted.copy()
    rows = np.flatnonzero(wanted)
    if 8 * len(rows) > len(parent):
        result[rows] = take(nearest(parent, wanted), parent[rows]) == NONE
        return result
    # With few wanted rows it is quicker to climb from those alone.
    result[rows] = nearest_to(parent, wanted, parent[rows]) == NONE
    return result


def subtree_sums(parent: Ints, values: Ints) -> Ints:
    """Each row's value plus those of all its descendants."""
    sums = values.astype(np.int64)
    rows = np.flatnonzero(parent != NONE)
    ancestor = parent.copy()
    # After round k a row holds the descendants less than 2**k levels down.
    while len(rows):
        np.add.at(sums, ancestor[rows], sums[rows])
        ancestor[rows] = ancestor[ancestor[rows]]
        rows = rows[ancestor[rows] != NONE]
    return sums


def rows_of_thread(thread: Ints, wanted: int) -> slice:
    # In the column's own type, or NumPy would convert all of it.
    return slice(*np.searchsorted(thread, np.array([wanted, wanted + 1], thread.dtype)).tolist())


def enclosing(thread: Ints, start: Ints, end: Ints, parent: Ints, at_thread: Ints, at_time: Ints) -> Ints:
    """The innermost row that is open on each given thread at each given time, or NONE."""
    found = np.full(len(at_time), NONE)
    for key, asked in groups(at_thread):
        own = rows_of_thread(thread, key)
        latest = np.searchsorted(start[own], at_time[asked], side="right") - 1
        found[asked] = np.where(latest < 0, NONE, latest + own.start)
    closed = np.flatnonzero(take(end, found, FOREVER) <= at_time)
    for _ in range(SHALLOW):
        if not len(closed):
            return found
        found[closed] = parent[found[closed]]
        closed = closed[take(end, found[closed], FOREVER) <= at_time[closed]]
    found[closed] = _open_ancestor(parent, end, found[closed], at_time[closed])
    return found


def _open_ancestor(parent: Ints, end: Ints, rows: Ints, time: Ints) -> Ints:
    """For rows that have ended by these times. Ends only grow on the way up, so the way can be bisected."""
    strides = [np.append(parent, parent.dtype.type(NONE))]
    while (take(end, strides[-1][rows], FOREVER) <= time).any():
        strides.append(strides[-1][strides[-1]])
    for stride in reversed(strides):
        rows = np.where(take(end, stride[rows], FOREVER) <= time, stride[rows], rows)
    return parent[rows]


def has_child(parent: Ints, child: Mask) -> Mask:
    """The rows that are the parent of at least one of the given rows."""
    return mask_of(parent[child], len(parent))


def holding(parent: Ints, inner: Mask) -> Mask:
    """The given rows, and all that they lie inside."""
    return subtree_sums(parent, inner.astype(np.int64)) > 0


def inside(parent: Ints, outer: Mask) -> Mask:
    """The rows that are, or lie inside, one of the given rows."""
    return flag(outer, nearest(parent, outer))


def depths(parent: Ints) -> Ints:
    """How many ancestors each row has."""
    depth: Ints = (parent != NONE).astype(np.int64)
    ancestor = parent.copy()
    rows = np.flatnonzero(parent != NONE)
    while len(rows):
        depth[rows] += depth[ancestor[rows]]
        ancestor[rows] = ancestor[ancestor[rows]]
        rows = rows[ancestor[rows] != NONE]
    return depth

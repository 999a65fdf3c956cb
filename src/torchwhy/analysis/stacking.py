"""Levels on which overlapping spans can all be seen."""

import heapq

import numpy as np

from torchwhy.trace.arrays import Ints, groups


def stack(track: Ints, start: Ints, end: Ints) -> Ints:
    """For each span, the lowest level of its track that is free when it starts. Rows are in order of their start."""
    level = np.zeros(len(start), dtype=np.int64)
    for _, rows in groups(track):
        late = start[rows[1:]] < np.maximum.accumulate(end[rows])[:-1]
        crowded = rows[np.append(late, False) | np.append(False, late)]
        level[crowded] = _lowest_free(start[crowded].tolist(), end[crowded].tolist())
    return level


def _lowest_free(starts: list[int], ends: list[int]) -> list[int]:
    levels: list[int] = []
    free: list[int] = []
    taken: list[tuple[int, int]] = []
    for start, end in zip(starts, ends, strict=True):
        while taken and taken[0][0] <= start:
            heapq.heappush(free, heapq.heappop(taken)[1])
        levels.append(heapq.heappop(free) if free else len(taken))
        heapq.heappush(taken, (end, levels[-1]))
    return levels

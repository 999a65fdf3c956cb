"""Finds slices that partly overlap on one track, which Perfetto would drop."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.stacking import stack
from torchwhy.read.gather import Table, select
from torchwhy.trace.arrays import FOREVER, NONE, Ints, mask_of, take
from torchwhy.trace.nesting import SHALLOW, enclosing, find_parents, nesting_order


def nested_levels(spans: Table) -> Ints:
    """0 for the spans that nest, and for each of the rest a level on which it overlaps nothing."""
    track, start, end = spans["track"], spans["start"], spans["end"]
    order = nested = nesting_order(track, start, end)
    for _ in range(SHALLOW):  # What lies in a span that moves may cross the same neighbour.
        parent = find_parents(track[nested], start[nested], end[nested])
        by_parent = np.argsort(parent, kind="stable")
        first, second = nested[by_parent[:-1]], nested[by_parent[1:]]
        siblings = (np.diff(parent[by_parent]) == 0) & (track[first] == track[second])
        crossing = second[siblings & (start[second] < end[first])]
        if not len(crossing):
            break
        nested = nested[~mask_of(crossing, len(track))[nested]]
    moved = order[~mask_of(nested, len(track))[order]]
    level = np.zeros(len(track), dtype=np.int64)
    level[moved] = 1 + stack(track[moved], start[moved], end[moved])
    return level


def frame_cuts(frames: Table, host: Table) -> dict[tuple[int, int, int], list[int]]:
    """By track, start and end: where to cut a frame in which a label or an operator only begins or only ends."""
    cuts: dict[tuple[int, int, int], set[int]] = defaultdict(set)
    for rows, times in _crossed_edges(frames, select(host, nesting_order(host["track"], host["start"], host["end"]))):
        keys = zip(*(frames[column][rows].tolist() for column in ("track", "start", "end")), strict=True)
        for key, time in zip(keys, times.tolist(), strict=True):
            cuts[key].add(time)
    return {key: sorted(times) for key, times in cuts.items()}


def _crossed_edges(frames: Table, host: Table) -> Iterator[tuple[Ints, Ints]]:
    track, start, end = host["track"], host["start"], host["end"]
    parent = find_parents(track, start, end)
    for own, edge in ((frames["start"], end), (frames["end"], start)):
        rows, around = np.arange(len(own)), enclosing(track, start, end, parent, frames["track"], own)
        for _ in range(SHALLOW):
            time = take(edge, around, FOREVER)
            inside = (around != NONE) & (frames["start"][rows] < time) & (time < frames["end"][rows])
            crossed = inside & (take(start, around, FOREVER) < own[rows])
            yield rows[crossed], time[crossed]
            # A span that begins just as the frame ends crosses nothing, but those around it may.
            climbing = inside | ((around != NONE) & (take(start, around, FOREVER) == own[rows]))
            rows, around = rows[climbing], parent[around[climbing]]
            if not len(rows):
                break

"""Perfetto drops or hides a slice that partly overlaps another on its track. Those get tracks of their own."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.stacking import stack
from torchwhy.read.batch import Track
from torchwhy.read.gather import Table
from torchwhy.read.raw_events import RawEvent, metadata

FIRST_TID = 10**6
_NOT_WORK = -1


class SpareTracks:
    def __init__(self, tracks: list[Track], work: Table) -> None:
        level = stack(work["track"], work["start"], work["end"])
        columns = (
            column[np.flatnonzero(level)].tolist() for column in (work["track"], work["start"], work["end"], level)
        )
        self._levels: dict[tuple[Track, int, int], list[int]] = defaultdict(list)
        self._arrow_levels: dict[tuple[Track, int], int] = {}
        for track, start, end, own in zip(*columns, strict=True):
            self._levels[tracks[track], start, end].append(own)
            self._arrow_levels[tracks[track], start] = own
        self._tids: dict[tuple[Track, int], int] = {}

    def for_work(self, track: Track, start: int, end: int) -> int | str:
        levels = self._levels.get((track, start, end))
        return self._tid(track, levels.pop() if levels else 0)

    def for_arrow(self, track: Track, time: int) -> int | str:
        return self._tid(track, self._arrow_levels.get((track, time), 0))

    def for_label(self, track: Track) -> int | str:
        """Labels and syncs that are drawn on a stream cross its kernels."""
        return self._tid(track, _NOT_WORK)

    def _tid(self, track: Track, level: int) -> int | str:
        return self._tids.setdefault((track, level), FIRST_TID + len(self._tids)) if level else track[1]

    def titles(self) -> Iterator[RawEvent]:
        for ((pid, stream), level), tid in self._tids.items():
            holds = "labels" if level == _NOT_WORK else f"overlapping {level}"
            yield metadata("thread_name", pid, tid, name=f"stream {str(stream).removeprefix('stream ')} ({holds})")
            if isinstance(stream, int):
                yield metadata("thread_sort_index", pid, tid, sort_index=stream)

"""Perfetto drops or hides a slice that partly overlaps another on its track. Those get tracks of their own."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from torchwhy.read.batch import Track
from torchwhy.read.gather import BESIDE, Table
from torchwhy.read.raw_events import RawEvent, metadata
from torchwhy.trace.arrays import Ints

FIRST_TID = 10**6
_OVERLAPPING = BESIDE.strip()


class SpareTracks:
    def __init__(self, tracks: list[Track], streams: set[Track]) -> None:
        self._tracks, self._streams = tracks, streams
        self._levels: dict[tuple[Track, int, int, bool], list[int]] = defaultdict(list)
        self._arrow_levels: dict[tuple[Track, int], int] = {}
        self._tids: dict[tuple[Track, str], int | str] = {}

    def place(self, spans: Table, level: Ints, frames: bool = False) -> None:
        columns = (spans["track"], spans["start"], spans["end"], level)
        for track, start, end, own in zip(*(each[np.flatnonzero(level)].tolist() for each in columns), strict=True):
            self._levels[self._tracks[track], start, end, frames].append(own)
            if not frames:
                self._arrow_levels[self._tracks[track], start] = own

    def for_slice(self, track: Track, start: int, end: int, frame: bool) -> int | str:
        levels = self._levels.get((track, start, end, frame))
        return self._tid(track, f"{_OVERLAPPING} {'frames ' * frame}{levels.pop()}") if levels else track[1]

    def for_arrow(self, track: Track, time: int) -> int | str:
        level = self._arrow_levels.get((track, time))
        return self._tid(track, f"{_OVERLAPPING} {level}") if level else track[1]

    def for_label(self, track: Track, level: int) -> int | str:
        """Labels and syncs that are drawn on a stream cross its kernels."""
        return self._tid(track, f"labels {level + 1}" if level else "labels")

    def _tid(self, track: Track, holds: str) -> int | str:
        # A kernel names its own stream. A call does not name its thread, so the spare one's id does.
        tid = FIRST_TID + len(self._tids) if track in self._streams else f"{track[1]} {holds}"
        return self._tids.setdefault((track, holds), tid)

    def titles(self) -> Iterator[RawEvent]:
        for (track, holds), tid in self._tids.items():
            (pid, own), kind = track, "stream" if track in self._streams else "thread"
            yield metadata("thread_name", pid, tid, name=f"{kind} {str(own).removeprefix('stream ')} ({holds})")
            if isinstance(own, int):
                yield metadata("thread_sort_index", pid, tid, sort_index=own)

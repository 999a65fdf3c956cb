"""Runs some steps again with changed durations. A gain then stops at the next bottleneck.

The host is one clock, which edits speed up and which stops at each sync. Device work is cut into blocks that
run back to back on one stream; a block's end is a maximum of sums, so only blocks need a Python loop.
"""

from collections.abc import Sequence
from enum import IntEnum

import msgspec
import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.dependencies import Dependencies
from torchwhy.analysis.timeline import Timeline
from torchwhy.trace.arrays import FOREVER, NONE, Floats, Ints, distinct, take
from torchwhy.trace.intervals import Intervals

# What a dependency costs when it is the one that holds work up, where the trace does not show that.
QUEUE_GAP_NS = 1_500
LAUNCH_LATENCY_NS = 5_000


class Outlook(IntEnum):
    WORST = 0
    EXPECTED = 1
    BEST = 2


# What is left of a duration in each outlook: one number, or one for each row.
Factors = tuple[float | Floats, float | Floats, float | Floats]
HostFactors = tuple[float, float, float]


class Change(msgspec.Struct, frozen=True):
    host: Sequence[tuple[Intervals, HostFactors]] = ()
    device: Sequence[tuple[Ints, Factors]] = ()  # rows of the device table
    unsynced: Intervals = msgspec.field(default_factory=Intervals.none)  # syncs that begin here no longer wait
    floor_ns: HostFactors = (0, 0, 0)  # no step can be shorter

    def __add__(self, other: "Change") -> "Change":
        worst, expected, best = map(max, self.floor_ns, other.floor_ns)
        unsynced = self.unsynced.either(other.unsynced)
        return Change([*self.host, *other.host], [*self.device, *other.device], unsynced, (worst, expected, best))


class Replay:
    """The host's time from `start` to `end`, which holds `steps` steps, and the work launched in it."""

    def __init__(self, links: Dependencies, activity: Timeline, start: int, end: int, steps: int, loops: bool) -> None:
        self._steps, self._passes = steps, 2 if loops else 1
        inner = np.concatenate([activity.edges, links.waits.edges])
        self._edges = distinct(np.concatenate([[start, end], inner[(inner > start) & (inner < end)]]))
        self._causes = activity.at(self._edges[:-1])
        self._running = ~links.waits.covers(self._edges[:-1])
        self.rates: Floats = np.ones(len(Cause))  # of each cause, to take out the profiler

        chosen = np.flatnonzero((links.issued >= start + loops) & (links.issued <= end) & ~(links.backlog & loops))
        chosen = chosen[np.argsort(links.issued[chosen], kind="stable")]
        self.rows = links.rows[chosen]
        position = np.full(len(links.rows) + 1, NONE)
        position[chosen] = np.arange(len(chosen))
        self._position_of_row = np.full(links.rows.max(initial=0) + 1, len(chosen))
        self._position_of_row[self.rows] = np.arange(len(chosen))
        self._issued, self._duration = links.issued[chosen], (links.end - links.start)[chosen]
        after = [
            take(links.end, links.previous[chosen], -FOREVER),
            self._issued,
            take(links.end, links.other[chosen], -FOREVER),
        ]
        # The dependency that came last keeps its measured delay, so an unchanged replay gives the trace back.
        last = np.maximum.reduce(after)
        self._queue_gap, self._latency, self._handover = (
            np.where(time == last, links.start[chosen] - last, np.minimum(links.start[chosen] - time, usual))
            for time, usual in zip(after, (QUEUE_GAP_NS, LAUNCH_LATENCY_NS, LAUNCH_LATENCY_NS), strict=True)
        )
        syncs = np.flatnonzero((links.sync_start >= start) & (links.sync_start < end))
        self._sync_start = links.sync_start[syncs]
        other = position[links.other[chosen]]
        other[other >= np.arange(len(chosen))] = NONE
        self._cut_blocks(links.stream[chosen], other, position[links.sync_target[syncs]])

    def _cut_blocks(self, stream: Ints, other: Ints, target: Ints) -> None:
        launched_before = np.maximum(np.searchsorted(self._issued, self._sync_start, side="right"), target + 1)
        begins = np.zeros(len(stream) + 1, dtype=bool)
        begins[np.concatenate([[0], other + 1, target + 1, launched_before, np.flatnonzero(np.diff(stream)) + 1])] = (
            True
        )
        begins[:-1] |= other != NONE
        self._first = np.flatnonzero(begins[:-1])
        self._block = np.cumsum(begins[:-1]) - 1
        streams = distinct(stream)
        self._stream_count = len(streams)
        self._block_stream = np.searchsorted(streams, stream[self._first]).tolist()
        self._block_other = take(self._block, other[self._first]).tolist()
        self._sync_block = take(self._block, target).tolist()
        self._blocks_before_sync = np.searchsorted(self._first, np.maximum.accumulate(launched_before)).tolist()

    def step_ns(self, change: Change, outlook: Outlook = Outlook.EXPECTED) -> float:
        edges, clock = self._host_clock(change, outlook)
        scale = np.ones(len(self._duration) + 1)
        for rows, factors in change.device:
            scale[self._position_of_row[rows]] *= factors[outlook]
        total = self._run(
            clock[-1],
            self._blocks(scale[:-1], np.interp(self._issued, edges, clock)),
            np.interp(self._sync_start, edges, clock).tolist(),
            change.unsynced.covers(self._sync_start).tolist(),
        )
        return max(total / self._steps, change.floor_ns[outlook])

    def _host_clock(self, change: Change, outlook: Outlook) -> tuple[Ints, Floats]:
        """The host's own time, without its waits, that has passed at each edge."""
        extra = np.concatenate([self._edges, *(intervals.edges for intervals, _ in change.host)])
        edges = distinct(np.clip(extra, self._edges[0], self._edges[-1])) if change.host else self._edges
        piece = np.searchsorted(self._edges, edges[:-1], side="right") - 1
        length = np.diff(edges) * (self.rates[self._causes] * self._running)[piece]
        for intervals, factors in change.host:
            length[intervals.covers(edges[:-1])] *= factors[outlook]
        return edges, np.append(0, np.cumsum(length))

    def _blocks(self, scale: Floats, issued: Floats) -> list[tuple[float, float, float]]:
        """For each block, how long after its stream, the host and another stream it ends at the earliest."""
        if not len(scale):
            return []
        # Kernels that merge into one lose the gaps between them too.
        duration, gap = self._duration * scale, self._queue_gap * np.where(self._queue_gap <= QUEUE_GAP_NS, scale, 1)
        first, running = self._first, np.cumsum(duration + gap)
        block_end = running[np.append(first[1:], len(duration)) - 1]
        to_end = duration + block_end[self._block] - running
        after_host = np.maximum.reduceat(issued + self._latency + to_end, first)
        after = (gap + to_end)[first], after_host, (self._handover + to_end)[first]
        return list(zip(*(times.tolist() for times in after), strict=True))

    def _run(
        self, host_ns: float, blocks: list[tuple[float, float, float]], syncs: list[float], dropped: list[bool]
    ) -> float:
        """The time of the last pass. In a loop that is the second, which starts with the queue that the first left."""
        streams = [-float(FOREVER)] * max(self._stream_count, 1)
        ends = [0.0] * len(blocks)
        offset = finished = before = 0.0
        for _ in range(self._passes):
            done = 0
            for sync, stop in enumerate([*self._blocks_before_sync, len(blocks)]):
                for block in range(done, stop):
                    after_stream, after_host, after_other = blocks[block]
                    stream, other = self._block_stream[block], self._block_other[block]
                    end = max(streams[stream] + after_stream, offset + after_host)
                    streams[stream] = ends[block] = end if other == NONE else max(end, ends[other] + after_other)
                done = stop
                if sync < len(syncs) and not dropped[sync]:
                    target = self._sync_block[sync]
                    offset = max(offset, (max(streams) if target == NONE else ends[target]) - syncs[sync])
            offset += host_ns
            before, finished = finished, max(offset, *streams)
        return finished - before

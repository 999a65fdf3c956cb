"""Sets of moments, held as sorted intervals that do not touch."""

import msgspec
import numpy as np

from torchwhy.trace.arrays import ALWAYS, NONE, Ints, Mask, distinct, take


class Intervals(msgspec.Struct, frozen=True):
    start: Ints
    end: Ints

    @classmethod
    def none(cls) -> "Intervals":
        return cls(np.empty(0, np.int64), np.empty(0, np.int64))

    @classmethod
    def span(cls, start: int, end: int) -> "Intervals":
        return cls(np.array([start]), np.array([end]))

    @classmethod
    def union(cls, start: Ints, end: Ints) -> "Intervals":
        if (start[1:] < start[:-1]).any():
            order = np.argsort(start, kind="stable")
            start, end = start[order], end[order]
        reach = np.maximum.accumulate(end)
        apart = np.flatnonzero(start[1:] > reach[:-1])
        return cls(np.append(start[:1], start[apart + 1]), np.append(reach[apart], reach[-1:]))

    @property
    def total(self) -> int:
        return int((self.end - self.start).sum())

    @property
    def edges(self) -> Ints:
        return np.concatenate([self.start, self.end])

    def index_at(self, times: Ints) -> Ints:
        """The interval that holds each time, or NONE."""
        latest = np.searchsorted(self.start, times, side="right") - 1
        return np.where(times < take(self.end, latest, np.iinfo(np.int64).min), latest, NONE)

    def covers(self, times: Ints) -> Mask:
        return np.asarray(self.index_at(times) != NONE)

    def gaps(self, start: int, end: int) -> "Intervals":
        """What these intervals leave free of the span from `start` to `end`."""
        first = np.maximum(np.append(start, self.end), start)
        last = np.minimum(np.append(self.start, end), end)
        return Intervals(first, last).at_least(1)

    def both(self, other: "Intervals") -> "Intervals":
        edges = distinct(np.concatenate([self.edges, other.edges]))
        inside = self.covers(edges[:-1]) & other.covers(edges[:-1])
        return Intervals.union(edges[:-1][inside], edges[1:][inside])

    def either(self, other: "Intervals") -> "Intervals":
        return Intervals.union(np.append(self.start, other.start), np.append(self.end, other.end))

    def without(self, other: "Intervals") -> "Intervals":
        return self.both(other.gaps(*ALWAYS)) if len(other.start) else self

    def at_least(self, length: int) -> "Intervals":
        keep = self.end - self.start >= length
        return Intervals(self.start[keep], self.end[keep])

    def overlap(self, start: Ints, end: Ints) -> Ints:
        """How much of each given span is covered."""
        return self._covered_before(end) - self._covered_before(start)

    def _covered_before(self, times: Ints) -> Ints:
        begun = np.searchsorted(self.start, times, side="right")
        whole = np.append(0, np.cumsum(self.end - self.start))[begun]
        still_to_come = np.where(begun > 0, np.maximum(take(self.end, begun - 1, 0) - times, 0), 0)
        return np.asarray(whole - still_to_come)

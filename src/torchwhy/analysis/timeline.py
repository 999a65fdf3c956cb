"""A value for every moment, painted in layers."""

from collections.abc import Sequence

import msgspec
import numpy as np

from torchwhy.trace.arrays import Ints, distinct
from torchwhy.trace.intervals import Intervals

Layer = tuple[Intervals, int]


class Timeline(msgspec.Struct, frozen=True):
    edges: Ints
    values: Ints  # one more than edges: the first holds before the first edge

    @classmethod
    def paint(cls, background: int, layers: Sequence[Layer]) -> "Timeline":
        """Later layers cover earlier ones."""
        layers = [(intervals, value) for intervals, value in layers if len(intervals.start)]
        edges = distinct(np.concatenate([np.empty(0, np.int64), *(spans.edges for spans, _ in layers)]))
        values = np.full(len(edges) + 1, background, dtype=np.int8)
        for intervals, value in layers:
            values[1:][intervals.covers(edges)] = value
        return cls(edges, values)

    def where(self, value: int, start: int, end: int) -> Intervals:
        """The moments from `start` to `end` that have this value."""
        edges = np.concatenate([[start], self.edges[(self.edges > start) & (self.edges < end)], [end]])
        chosen = self.at(edges[:-1]) == value
        return Intervals.union(edges[:-1][chosen], edges[1:][chosen])

    def at(self, times: Ints) -> Ints:
        return self.values[np.searchsorted(self.edges, times, side="right")]

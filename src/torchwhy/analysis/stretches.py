"""The ledger along the time axis: each unbroken stretch of one cause."""

import msgspec
import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.ledger import Segments
from torchwhy.trace.arrays import NONE, Ints, Mask, sum_by
from torchwhy.trace.columns import rows_of


class Stretches(msgspec.Struct, frozen=True):
    start: Ints
    end: Ints
    cause: Ints
    busy: Mask  # the device has work running

    def only(self, rows: Ints | Mask) -> "Stretches":
        return rows_of(self, rows)

    def summed(self, count: int) -> "Stretches":
        """Cut into at most `count` runs, each with one stretch for each cause. Order within a run is lost."""
        if len(self.start) <= count:
            return self
        run = np.arange(len(self.start)) * count // len(self.start)
        cells = (run * len(Cause) + self.cause) * 2 + self.busy
        length = sum_by(cells, self.end - self.start, count * len(Cause) * 2).reshape(count, -1)
        end = self.start[np.searchsorted(run, np.arange(count))][:, None] + length.cumsum(axis=1)
        kind = np.nonzero(length)[1]
        return Stretches((end - length)[length > 0], end[length > 0], kind // 2, kind % 2 == 1)


def stretches_of(segments: Segments) -> Stretches:
    start, end, busy = segments.start, segments.start + segments.length, segments.work != NONE
    begins = np.ones(len(start), dtype=bool)
    begins[1:] = (np.diff(segments.cause) != 0) | (np.diff(segments.step) != 0) | (busy[1:] != busy[:-1])
    return Stretches(start[begins], end[np.roll(begins, -1)], segments.cause[begins], busy[begins])

"""How many steps each window takes, for steps from microseconds to minutes. Times are in nanoseconds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import mean, median

SECOND = 1_000_000_000
_MAX_PERIOD = 100
_SETTLED_WITHIN = 0.1


@dataclass(frozen=True)
class Pace:
    step_ns: float
    period: int = 1  # A loader with N workers delivers in bursts, and stalls every Nth step.
    prefetched: int = 0  # Batches that pile up whenever the recorder holds the job up.

    def _fitting(self, seconds: float, least: int, most: int) -> int:
        return max(least, min(most, int(seconds * SECOND / max(self.step_ns, 1))))

    def _whole_periods(self, steps: int, periods: int, seconds: float) -> int:
        affordable = self._fitting(seconds, 0, 10 * _MAX_PERIOD) // self.period
        if not affordable:
            return steps
        return self.period * max(math.ceil(steps / self.period), min(periods, affordable))

    def first_steps(self) -> int:
        """The first light window: short, so that a job of ten steps still reaches a detail window."""
        if not self.prefetched:
            return self._fitting(3, 2, 6)
        return self._fitting(6, 2, self.prefetched + 2 * self.period)

    def lead_in(self) -> int:
        """Steps that use up the prefetched batches, which would hide a slow loader."""
        return self._fitting(15, 1, max(2, 3 * self.prefetched))

    def settling_round(self) -> int:
        return self._whole_periods(self._fitting(0.02, self._fitting(6, 1, 3), 5), 1, 10)

    def baseline(self) -> int:
        most = self._fitting(0.2, 500, 4000)
        return self._whole_periods(self._fitting(1, self._fitting(10, 2, 12), most), 4, 30)

    def light(self) -> int:
        most = self._fitting(0.01, 40, 400)  # One preemption must not outweigh a window of very short steps.
        return self._whole_periods(self._fitting(0.3, self._fitting(5, 2, 8), most), 2, 20)

    def detail(self) -> int:
        """Two steps where they can be afforded: what outlives the first shows a leak."""
        return self._whole_periods(self._fitting(20, 1, 2), 1, 2)


def has_settled(earlier: Sequence[int], later: Sequence[int]) -> bool:
    """Warming up makes steps faster, so they have settled once they stop getting so."""
    return mean(later) >= mean(earlier) * (1 - _SETTLED_WITHIN)


def stall_period(durations: Sequence[int]) -> int:
    """N if every Nth step is slow enough to matter, as with logging or a loader's workers; otherwise 1."""
    typical = median(durations)
    slow = [index for index, duration in enumerate(durations) if duration > 2 * typical]
    if len(slow) < 2 or sum(durations[index] - typical for index in slow) < 0.1 * sum(durations):
        return 1
    gaps = [later - earlier for earlier, later in pairwise(slow)]
    period = max(gaps, key=gaps.count)
    regular = gaps.count(period) >= 2 and gaps.count(period) * period >= 0.5 * sum(gaps)
    return period if regular and period <= _MAX_PERIOD else 1

"""Whether one side is faster than the other beyond the noise.

The unit of evidence is the run. Its steps share one state of the machine, so a thousand steady steps
say nothing about how the next run will go.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, variance
from typing import Literal

import msgspec

Outcome = Literal["faster", "slower", "same", "unclear"]

# How far one run's speed strays from the next, as a standard deviation. Shared machines reach these.
HOST_DRIFT = 0.08
DEVICE_DRIFT = 0.01
PRIOR_FREEDOM = 5  # gives the drift heavy tails
SAME_WITHIN, SAME_RANGE = 0.05, 0.08  # for the ratio, and for its interval
NEGLIGIBLE = 0.01
BLOCKS = 5
_Z = 1.96


class Timing(msgspec.Struct, frozen=True):
    """One run. `steps_ms` may be empty; `device_share` is the part of the step in which a GPU is busy."""

    step_ms: float
    steps_ms: Sequence[float] = ()
    device_share: float = 0


class Ratio(msgspec.Struct, frozen=True):
    """B's time over A's, with a 95% interval."""

    value: float
    low: float
    high: float

    def holds(self, ratio: float) -> bool:
        return self.low <= ratio <= self.high

    @property
    def outcome(self) -> Outcome:
        if self.low > 1 and self.value > 1 + NEGLIGIBLE:
            return "slower"
        if self.high < 1 and self.value < 1 - NEGLIGIBLE:
            return "faster"
        close = abs(self.value - 1) <= SAME_WITHIN and self.low >= 1 - SAME_RANGE and self.high <= 1 + SAME_RANGE
        return "same" if close else "unclear"


def time_ratio(a: Sequence[Timing], b: Sequence[Timing], host_drift: float = HOST_DRIFT) -> Ratio:
    """Each side needs a run or more. The usual drift counts as one observation, and further runs outvote it."""
    logs = [[math.log(run.step_ms) for run in side] for side in (a, b)]
    freedom = len(a) + len(b) - 2
    squares = sum(variance(side) * (len(side) - 1) for side in logs if len(side) > 1)
    between = within = 0.0
    for side in (a, b):
        unsteady = fmean(map(_unsteadiness, side))
        usual = fmean(_drift(run, host_drift) ** 2 for run in side)
        # What is seen between runs includes what is seen within them.
        between += max((usual + unsteady + squares) / (1 + freedom) - unsteady, 0) / len(side)
        within += unsteady / len(side)
    block_freedom = (BLOCKS - 1) * (len(a) + len(b))
    reach = math.exp(
        math.hypot(_student(PRIOR_FREEDOM + freedom) * math.sqrt(between), _student(block_freedom) * math.sqrt(within))
    )
    value = fmean(run.step_ms for run in b) / fmean(run.step_ms for run in a)
    return Ratio(value, value / reach, value * reach)


def jitter(run: Timing) -> float:
    """How much single steps differ, as a relative standard deviation."""
    steps = [math.log(ms) for ms in run.steps_ms if ms > 0]
    return math.sqrt(variance(steps)) if len(steps) > 1 else 0


def _drift(run: Timing, host_drift: float) -> float:
    return run.device_share * DEVICE_DRIFT + (1 - run.device_share) * host_drift


def _unsteadiness(run: Timing) -> float:
    """The relative variance of the run's mean, from blocks of steps, since neighbours are alike."""
    steps, count = run.steps_ms, min(BLOCKS, len(run.steps_ms))
    if count < 2 or min(steps) <= 0:
        return 0
    edges = [len(steps) * block // count for block in range(count + 1)]
    return variance(math.log(fmean(steps[first:stop])) for first, stop in pairwise(edges)) / count


def _student(freedom: int) -> float:
    """The 97.5% point of Student's t, by its series in 1 / freedom."""
    return _Z + (_Z**3 + _Z) / (4 * freedom) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * freedom**2)

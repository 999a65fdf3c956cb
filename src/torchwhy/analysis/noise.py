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
SAME_WITHIN = 0.05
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

    @property
    def outcome(self) -> Outcome:
        if self.low > 1 and self.value > 1 + NEGLIGIBLE:
            return "slower"
        if self.high < 1 and self.value < 1 - NEGLIGIBLE:
            return "faster"
        return "same" if self.low >= 1 / (1 + SAME_WITHIN) and self.high <= 1 + SAME_WITHIN else "unclear"


def time_ratio(a: Sequence[Timing], b: Sequence[Timing]) -> Ratio:
    """Each side needs a run or more. The usual drift counts as one observation, and further runs outvote it."""
    logs = [[math.log(run.step_ms) for run in side] for side in (a, b)]
    freedom = len(a) + len(b) - 2
    squares = sum(variance(side) * (len(side) - 1) for side in logs if len(side) > 1)
    spread = 0.0
    for side in (a, b):
        within = fmean(map(_unsteadiness, side))
        expected = fmean(_drift(run) ** 2 for run in side) + within
        spread += max((expected + squares) / (1 + freedom), within) / len(side)
    reach = math.exp(_student(PRIOR_FREEDOM + freedom) * math.sqrt(spread))
    value = fmean(run.step_ms for run in b) / fmean(run.step_ms for run in a)
    return Ratio(value, value / reach, value * reach)


def _drift(run: Timing) -> float:
    return run.device_share * DEVICE_DRIFT + (1 - run.device_share) * HOST_DRIFT


def _unsteadiness(run: Timing) -> float:
    """The relative variance of the run's mean, from blocks of steps, since neighbours are alike."""
    steps, count = run.steps_ms, min(BLOCKS, len(run.steps_ms))
    if count < 2 or not sum(steps):
        return 0
    edges = [len(steps) * block // count for block in range(count + 1)]
    means = [fmean(steps[first:stop]) for first, stop in pairwise(edges)]
    return variance(means) / count / fmean(means) ** 2


def _student(freedom: int) -> float:
    """The 97.5% point of Student's t, by its series in 1 / freedom."""
    return _Z + (_Z**3 + _Z) / (4 * freedom) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * freedom**2)

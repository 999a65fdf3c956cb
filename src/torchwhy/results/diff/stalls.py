"""Rare, long steps among the unprofiled ones, such as those that save a checkpoint."""

from collections.abc import Iterator
from statistics import median

import msgspec

from torchwhy.results.diff.sides import Recording, Runs
from torchwhy.wording import duration

STALL_FACTOR = 4  # times the median step
LEAST_SHARE = 0.1  # of the mean step


class Stalls(msgspec.Struct, frozen=True):
    count: int
    steps: int
    median_ms: float
    longest_ms: float
    added_ms: float  # to the mean step


def stalls_of(recording: Recording) -> Stalls | None:
    """None if they are slight, or if the profiled steps have them too and so show their cause."""
    steps, explanation = recording.timing.steps_ms, recording.explanation
    if explanation.step_basis != "unprofiled" or not steps:
        return None
    usual, profiled = median(steps), [step.ms for step in explanation.steps if step.counted]
    long = [ms for ms in steps if ms > STALL_FACTOR * usual]
    excess = sum(long) - usual * len(long)
    if excess <= LEAST_SHARE * sum(steps) or max(profiled) - median(profiled) > (min(long) - usual) / 2:
        return None
    return Stalls(len(long), len(steps), usual, max(long), excess / len(steps))


def stalled_ms(recording: Recording) -> float:
    return stalls.added_ms if (stalls := stalls_of(recording)) else 0


def stall_remarks(a: Runs, b: Runs) -> Iterator[str]:
    for name, side in (("A", a), ("B", b)):
        if stalls := next(filter(None, map(stalls_of, side.ranked)), None):
            yield (
                f"In {'a run of ' * (len(side.all) > 1)}{name}, {stalls.count:,} of {stalls.steps:,} steps took far "
                f"longer than the median of {duration(stalls.median_ms)}, up to {duration(stalls.longest_ms)}. That "
                f"adds {duration(stalls.added_ms)} to the mean step. No such step was profiled, so no line shows it: "
                "look for work that runs now and then, such as a checkpoint. A pause of the machine looks the same."
            )

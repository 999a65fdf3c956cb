"""Chooses the one recurring call whose return marks the end of a step."""

from __future__ import annotations

from collections import Counter
from enum import Enum, IntEnum
from time import perf_counter_ns


class Priority(IntEnum):
    PLAIN_MODULE = 0  # Has no parameters: often a loss, or a transform that runs once per sample.
    MODEL = 1  # A module with parameters, or a compiled function.
    OPTIMIZER = 2
    MANUAL = 3


class Call(Enum):
    OTHER = "other"
    STEP = "step"
    FIRST_STEP = "first step"


# How often a rival must be called, with no call of the anchor between, to replace it.
_CALLS_TO_REPLACE_ONE_OFF = 3
_CALLS_TO_REPLACE_REPEATED = 200
_MAX_RIVALS = 1000


class Anchor:
    """The first caller of the highest priority, until a rival shows that it is not the job's loop."""

    def __init__(self) -> None:
        self.key: object = None
        self.priority = -1
        self.calls = 0
        self._rivals: Counter[object] = Counter()
        self._laps: list[int] = []
        self._laps_left = 0

    def time_next(self, count: int, laps: list[int]) -> None:
        """Have the next steps only add their end to `laps`, the least that can be done for a short step."""
        self._laps, self._laps_left = laps, count

    def lap(self, key: object) -> bool:
        """True if this call ended one of those steps, and needs nothing more."""
        if not self._laps_left or key != self.key:
            return False
        self._laps.append(perf_counter_ns())
        self._laps_left -= 1
        if self._rivals:
            self._rivals.clear()
        return True

    def classify(self, key: object, priority: Priority) -> Call:
        if key == self.key:
            self.calls += 1
            if self._rivals:
                self._rivals.clear()
            return Call.STEP
        if priority < self.priority:
            return Call.OTHER
        if priority == self.priority:
            if len(self._rivals) >= _MAX_RIVALS:
                self._rivals.clear()
            self._rivals[key] += 1
            # A critic's optimizer may step several times between two steps of the generator's.
            patient = self.calls > 1 or priority is Priority.OPTIMIZER
            if self._rivals[key] < (_CALLS_TO_REPLACE_REPEATED if patient else _CALLS_TO_REPLACE_ONE_OFF):
                return Call.OTHER
        self.key, self.priority, self.calls, self._laps_left = key, priority, 1, 0
        self._rivals.clear()
        return Call.FIRST_STEP

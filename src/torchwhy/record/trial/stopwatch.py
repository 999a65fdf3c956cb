"""Times a job's steps once it has warmed up, and says when there are enough."""

from __future__ import annotations

import sys
from itertools import pairwise
from time import perf_counter
from typing import Any

from .. import device

_WARM_UP_STEPS = 3
_WARM_UP_SHARE = 0.2  # of the time to measure
_LEAST_STEPS = 10
_SLOW_FACTOR = 4  # Slow steps may take this many times the time to measure, to reach the least number.
_MAX_STEPS = 200_000
_MAX_RESTARTS = 10


class Stopwatch:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._ends: list[float] = []
        self._marks: list[Any] = []
        self._samples: list[int] = []
        self._warming_since = 0
        self._first: int | None = None
        self._graphs = self._restarts = 0
        self._period = 1
        self._has_enough = False

    @property
    def steps(self) -> int:
        return len(self._ends)

    def lap(self, samples: int, workers: int, prefetched: int) -> bool:
        """A step has ended, with `samples` loaded so far. True once enough have been timed."""
        if len(self._ends) >= _MAX_STEPS:
            return True
        now, step = perf_counter(), len(self._ends)
        self._period = max(workers, 1)
        self._ends.append(now)
        self._samples.append(samples)
        # The host can run far ahead of a GPU, whose own clock tells when the step really ended.
        self._marks.append(device.mark())
        if (graphs := _compiled_graphs()) != self._graphs and self._restarts < _MAX_RESTARTS:
            self._graphs, self._warming_since, self._first = graphs, step, None
            self._restarts += 1
        if self._first is None:
            # Batches that piled up during a slow first step would hide a slow loader.
            steps, seconds = step - self._warming_since, now - self._ends[self._warming_since]
            is_warm = steps >= _WARM_UP_STEPS + prefetched and seconds >= _WARM_UP_SHARE * self._seconds
            if is_warm or (steps > prefetched and seconds >= _SLOW_FACTOR * self._seconds):
                self._first = step
            return False
        steps, seconds = step - self._first, now - self._ends[self._first]
        if steps % self._period:  # Workers deliver in bursts.
            return False
        is_slow = steps >= 3 and seconds >= _SLOW_FACTOR * self._seconds
        self._has_enough = is_slow or (steps >= _LEAST_STEPS and seconds >= self._seconds)
        return self._has_enough

    def to_json(self, started: float) -> dict[str, Any] | None:
        """None without two steps. A job that has ended early is timed on the later part of what there is."""
        last = len(self._ends) - 1
        if last < 1:
            return None
        first = self._first
        if first is None or (not self._has_enough and last - first < _LEAST_STEPS):
            first = min(self._warming_since + (last - self._warming_since) // 3, first or last, last - 1)
        if last - first >= self._period:
            last -= (last - first) % self._period
        ends, marks = self._ends[first : last + 1], self._marks[first : last + 1]
        if None in marks:
            durations = [(end - start) * 1000 for start, end in pairwise(ends)]
        else:
            device.fence()
            durations = [start.elapsed_time(end) for start, end in pairwise(marks)]
        return {
            "step_ms": durations,
            "samples": self._samples[last] - self._samples[first],
            "steps_run": len(self._ends),
            "startup_s": ends[0] - started - (first + 1) * sum(durations) / len(durations) / 1000,
        }


def _compiled_graphs() -> int:
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", None)
    return counters["stats"]["unique_graphs"] if counters and "stats" in counters else 0

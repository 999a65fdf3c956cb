"""The order of the windows, written as generators in which a `yield` lets the job run one step.

Nobody knows how long the job is. So the first steps are recorded at once, light and then in detail, and
if the job goes on, windows taken after it has warmed up replace them.
"""

from __future__ import annotations

import itertools
from collections.abc import Generator, Iterator
from dataclasses import replace
from statistics import mean
from time import monotonic, perf_counter_ns
from typing import Any

from . import device
from .anchors import Anchor
from .contention import core_wait_ns
from .lines import drop_copied_variables
from .plan import Plan
from .recorder import Recorder
from .sizing import SECOND, Pace, has_settled, stall_period
from .window import is_distributed

_MAX_SETTLING_ROUNDS = 10
_MAX_SETTLING_NS = 30 * SECOND
_MAX_TIMED_STEPS = 2000
_MAX_CYCLES = 50
_ENOUGH_PREFILLS = 8
_REQUESTS_SECONDS = 15
_FIRST_BASELINE_TOKENS = 12
# gloo closes the label of a collective late, from its own thread.
_STEPS_TO_DRAIN = 2


class Schedule:
    """Made at the end of the first step; `run` then advances once per step."""

    def __init__(self, plan: Plan, recorder: Recorder, anchor: Anchor, attempt: int) -> None:
        self._plan = plan
        self._recorder = recorder
        self._anchor = anchor
        self._requests = recorder.facts.requests
        self._wants_prefill = False
        self._part = recorder.part
        self._decisions = (f"{attempt}.{number}" for number in itertools.count())
        self._pace = Pace(0)
        self._profiled: list[int] = []  # Step durations.
        self._unfinished_baseline: tuple[list[int], list[tuple[int, Any]]] | None = None

    def run(self) -> Iterator[None]:
        recorder, window = self._recorder, self._recorder.window
        is_wanted = recorder.in_opening and self._plan.records_from_start
        if window is not None and (not is_wanted or window.misses_kernels):
            yield from self._close(keep=False)
        if self._plan.explicit:
            yield from self._explicit()
        else:
            yield from self._self_sizing()

    def _agree(self, value: int) -> int:
        """Ranks must switch on the same step, or one's pause would land in another's measurement."""
        return self._part.agree(next(self._decisions), value)

    def _measure_pace(self, durations: list[int]) -> None:
        workers, prefetched = self._recorder.facts.loaders.prefetching()
        self._pace = Pace(mean(durations), max(workers, 1), prefetched)

    def _self_sizing(self) -> Iterator[None]:
        if self._plan.skip:
            self._part.progress(f"skipping {self._plan.skip} steps")
            yield from self._idle(self._plan.skip - 1)
        yield from self._first_steps()
        yield from self._detail(self._agree(min(2, self._pace.detail())), provisional=True)
        yield from self._settle()
        generating = self._agree(self._requests.generating)
        # Tokens are timed to the end of the recording, and the windows must not use up the requests.
        count = min(self._pace.baseline(), _FIRST_BASELINE_TOKENS) if generating else self._pace.baseline()
        durations = yield from self._baseline(self._agree(count))
        self._measure_pace(durations)
        self._pace = replace(self._pace, period=max(self._pace.period, stall_period(durations)))
        yield from self._light(self._agree(self._pace.lead_in()), self._agree(self._pace.light()))
        yield from self._detail(self._agree(self._pace.detail()), provisional=False)
        if generating:
            yield from self._more_requests()

    def _more_requests(self) -> Iterator[None]:
        """A prefill comes once in a request: profile one, and time several."""
        self._part.progress("generation: timing more requests, unprofiled")
        self._wants_prefill = not is_distributed()
        deadline = monotonic() + _REQUESTS_SECONDS
        while monotonic() < deadline and (self._wants_prefill or self._requests.timed_prefills < _ENOUGH_PREFILLS):
            yield
            if self._recorder.window is not None:
                self._recorder.window.end_step()
                yield from self._close(detach=True)
        self._wants_prefill = False

    def on_request(self) -> None:
        if self._wants_prefill and self._requests.timed_prefills:
            self._wants_prefill = False
            window = self._recorder.prepare("light")
            self._recorder.start()
            window.begin_step(self._recorder.step)

    def _explicit(self) -> Iterator[None]:
        wait, warmup, active = self._plan.cycle
        repeat = 1 if self._plan.repeat is None else self._plan.repeat
        # Step 0 is over, and comes off the first phase that has any steps.
        first = [self._plan.skip or 0, wait, warmup, active]
        first[next(index for index, count in enumerate(first) if count)] -= 1
        self._part.progress(f"schedule: wait {wait}, warm up {warmup}, record {active}")
        yield from self._idle(first[0])
        if first[1]:
            yield from self._baseline(min(first[1], _MAX_TIMED_STEPS))
            yield from self._idle(first[1] - _MAX_TIMED_STEPS)
        for cycle in range(repeat or _MAX_CYCLES):
            # Draining takes steps of the next wait, so that the cycles stay where torch would put them.
            begins = (self._plan.skip or 0) + cycle * (wait + warmup + active) + wait + warmup
            yield from self._idle(begins - warmup - self._recorder.step)
            lead_in = max(0, begins - self._recorder.step)
            yield from self._light(lead_in, active if cycle else first[3])
        yield from self._detail(min(active, 2), provisional=False)

    def _idle(self, count: int) -> Iterator[None]:
        yield from itertools.repeat(None, count)

    def _timed(self, count: int, durations: list[int]) -> Iterator[None]:
        before = perf_counter_ns()
        for left in reversed(range(count)):
            yield
            if not left:  # The host can run ten times ahead, and the windows would be sized by its pace.
                device.fence()
            now = perf_counter_ns()
            durations.append(now - before)
            before = now

    def _first_steps(self) -> Iterator[None]:
        self._part.progress("first steps: profiled, in case the job is short")
        self._recorder.continue_opening()
        yield from self._record(2)
        self._measure_pace(self._profiled[-1:])
        yield from self._record(self._agree(self._pace.first_steps()) - 2)
        self._measure_pace(self._profiled[1:])
        yield from self._close()

    def _settle(self) -> Iterator[None]:
        self._part.progress("warm-up: until the step time settles")
        durations = self._part.rank["warmup_ns"]
        if self._agree(self._pace.prefetched):
            yield from self._timed(self._agree(self._pace.lead_in()), durations)
        size = self._agree(self._pace.settling_round())
        yield from self._timed(size, durations)
        for _ in range(_MAX_SETTLING_ROUNDS):
            yield from self._timed(size, durations)
            settled = has_settled(durations[-2 * size : -size], durations[-size:])
            if self._agree(settled or sum(durations) > _MAX_SETTLING_NS):
                break
        self._measure_pace(durations[-size:])

    def _baseline(self, count: int) -> Generator[None, None, list[int]]:
        self._part.progress(f"baseline: {count} steps, unprofiled")
        loaders = self._recorder.facts.loaders
        device.fence()
        demand_before = loaders.worker_demand_ns()
        marks = [(0, device.mark())]
        waited_before = core_wait_ns()
        laps = [perf_counter_ns()]
        self._unfinished_baseline = laps, marks
        while (done := len(laps) - 1) < count:
            stretch = min(count - done, max(4, done // 16 * 4))
            self._anchor.time_next(stretch - 1, laps)
            yield
            laps.append(perf_counter_ns())
            self._recorder.step += stretch - 1
            marks.append((done + stretch, device.mark()))
        device.fence()
        total = perf_counter_ns() - laps[0]
        waited = max(core_wait_ns() - waited_before, 0)
        demand = loaders.worker_demand_ns()
        if demand and demand.keys() == demand_before.keys():  # Workers that came or went were not seen whole.
            wanted_ns = max(sum(demand.values()) - sum(demand_before.values()), 0)
            self._part.rank["facts"]["worker_cores"] = wanted_ns / total
        self._unfinished_baseline = None
        durations = _durations(laps)
        self._part.rank.update(baseline_ns=durations, baseline_total_ns=total, baseline_core_wait_ns=waited)
        return durations

    def keep_unfinished_baseline(self) -> None:
        """The job ended first. No fence followed its last step, so a device's time comes from its marks."""
        rank = self._part.rank
        if not rank["baseline_ns"] and len(rank["warmup_ns"]) >= 6 and not device.used_devices():
            late = rank["warmup_ns"][len(rank["warmup_ns"]) // 2 :]  # Unprofiled too, and better than none.
            rank.update(baseline_ns=late, baseline_total_ns=sum(late))
        if self._unfinished_baseline is None:
            return
        laps, marks = self._unfinished_baseline
        durations = _durations(laps)
        first = marks[0][1]
        device_ns = 0
        if first is not None:
            device.fence()
            durations = durations[: marks[-1][0]]
            device_ns = int(first.elapsed_time(marks[-1][1]) * 1e6)
        if len(durations) >= 3:
            rank.update(baseline_ns=durations, baseline_total_ns=max(sum(durations), device_ns))

    def _light(self, lead_in: int, count: int) -> Iterator[None]:
        self._part.progress(f"light: {count} steps, profiled for timing")
        if self._recorder.in_opening:
            self._recorder.continue_opening(provisional=False)
        else:
            self._recorder.prepare("light")
            yield from self._idle(lead_in)
            self._recorder.start()
        yield from self._record(count)
        yield from self._close(detach=False)

    def _detail(self, count: int, provisional: bool) -> Iterator[None]:
        self._part.progress(f"detail: {count} steps, with lines, modules, shapes and memory")
        self._recorder.prepare("detail", provisional)
        self._recorder.start()
        yield from self._record(count)
        yield from self._close(detach=True)

    def _record(self, count: int) -> Iterator[None]:
        window = self._recorder.window
        for _ in range(count):
            before = perf_counter_ns()
            if window is not None:
                self._recorder.ration_lines()
                window.begin_step(self._recorder.step)
            yield
            if window is not None:
                window.end_step()
            self._profiled.append(perf_counter_ns() - before)

    @property
    def step_ns(self) -> int:
        """The best estimate so far; 0 before there is one."""
        return int(self._pace.step_ns)

    def _close(self, keep: bool = True, detach: bool = False) -> Iterator[None]:
        self._recorder.end(keep)
        if is_distributed():
            yield from self._idle(_STEPS_TO_DRAIN)
        self._recorder.stop(detach)
        drop_copied_variables()


def _durations(laps: list[int]) -> list[int]:
    return [end - start for start, end in itertools.pairwise(laps)]

"""Tells a change in the program from a change in the machine's speed.

Work that both runs do alike is the control: how much longer it took is the machine's doing. What stands out
from that, or is done on one side only, is the program's.
"""

import math
from collections.abc import Mapping

import msgspec

from torchwhy.analysis.diff.breakdown import Cost, Pace, Task
from torchwhy.analysis.diff.noise import Ratio
from torchwhy.trace.run import Site

MIN_CONTROL_SHARE = 0.25  # of the host's time on each side
STANDS_OUT = 1.7  # times the common change
# Freeing tensors counts as a line's Python, and varies between processes: a small change must be a sharp one.
PYTHON_SHARE, SHARP = 0.05, 6
# Page faults and the cores that threads land on can make an operator several times as slow in one process.
OPERATOR_STANDS_OUT, OPERATOR_SHARE = 4, 0.1
STANDARD_ERRORS = 3
# How far the speed of one kind of work can stray from that of the controls, and a timer's or a device's at all.
HOST_SLIP = 0.15
CLOCK_SLIP = 0.04
UNSEEN_SHARE = 0.025  # of the step: changes too small to stand out
REAL_SHARE_OF_DRIFT = 0.3  # a change to the program can speed up all of it, so the interval leans that way
LEAST_DISPATCH = 0.2

Tasks = Mapping[Task, Cost]
_ABSENT = Cost()


class Controlled(msgspec.Struct, frozen=True):
    ratio: Ratio  # had the machine run B at the speed at which it ran A
    by_line: dict[Site | None, float]  # the changes that stand out, as shares of A's step


def controlled_ratio(a: Tasks, b: Tasks, measured: float, inflation: float, device_share: float) -> Controlled | None:
    """None if the runs have too little work in common. `inflation` is the profiled step over the unprofiled."""
    kept = _dispatch_kept(a, inflation)
    a, b = _deflated(a, kept), _deflated(b, kept)
    step = sum(cost.ms for cost in a.values())
    expected = {
        task: cost.ms * b[task].calls / cost.calls
        for task, cost in a.items()
        if task.pace is Pace.HOST and cost.ms and task in b and b[task].ms
    }
    common = _weighted_median([(b[task].ms / ms, min(ms, b[task].ms)) for task, ms in expected.items()])
    controls = dict.fromkeys(t for t, ms in expected.items() if 1 / STANDS_OUT < b[t].ms / ms / common < STANDS_OUT)
    if not step or not all(_has_enough(side, controls) for side in (a, b)):
        return None
    speed = sum(b[task].ms for task in controls) / sum(expected[task] for task in controls) if controls else 1
    slip = HOST_SLIP + abs(math.log(speed)) / 2

    by_line: dict[Site | None, float] = {}
    changed: dict[Site | None, tuple[float, float]] = {}
    doubt = variance = clocked = 0.0
    for task in {**a, **b}:
        before, after = a.get(task, _ABSENT), b.get(task, _ABSENT)
        noise = before.variance + after.variance / speed**2
        if task.pace is Pace.OTHERS:
            change = (after.ms - before.ms) / 2
            doubt += abs(change)
        elif task.pace is Pace.CLOCK:
            change = after.ms - before.ms
            clocked, variance = clocked + max(before.ms, after.ms), variance + noise
        elif task in expected and not _stands_out(task, expected[task], after.ms / speed, noise, step):
            change = expected[task] - before.ms
            doubt += slip * abs(change)
            # The number of calls that come in a few steps only depends on where a window ends.
            variance += 0 if math.isclose(before.calls, after.calls) else noise
        else:
            change = after.ms / speed - before.ms
            ours, theirs = changed.get(task.site, (0, 0))
            changed[task.site] = ours + before.ms, theirs + after.ms / speed
            variance += noise
        by_line[task.site] = by_line.get(task.site, 0) + change / step

    doubt += slip * sum(map(max, changed.values()))
    value = max(1 + sum(by_line.values()), 1e-6)
    # Host time that kernels hide is not in the ledger, and shows when the host slows down.
    hidden = slip * device_share
    reach = math.hypot(doubt / step + hidden, CLOCK_SLIP * clocked / step, 2 * math.sqrt(variance) / step, UNSEEN_SHARE)
    # Had the program sped up all of its work, the profiled and the unprofiled steps would both show it.
    profiled = sum(cost.ms for cost in b.values()) / step
    lean = sorted([measured / value, profiled / value, 1])[1] ** REAL_SHARE_OF_DRIFT
    return Controlled(Ratio(value, max(value - reach, 0) * min(lean, 1), (value + reach) * max(lean, 1)), by_line)


def _stands_out(task: Task, expected_ms: float, ms: float, variance: float, step_ms: float) -> bool:
    factor, change = max(ms / expected_ms, expected_ms / ms), abs(ms - expected_ms)
    if change <= STANDARD_ERRORS * math.sqrt(variance):
        return False
    if task.operator:
        return factor >= OPERATOR_STANDS_OUT and change >= OPERATOR_SHARE * step_ms
    return factor >= SHARP or (factor >= STANDS_OUT and change >= PYTHON_SHARE * step_ms)


def _dispatch_kept(tasks: Tasks, inflation: float) -> float:
    """The share of dispatch time that is not the profiler's."""
    excess = sum(cost.ms for cost in tasks.values()) * (1 - 1 / max(inflation, 1))
    return max(1 - excess / (sum(cost.dispatch_ms for cost in tasks.values()) or 1), LEAST_DISPATCH)


def _deflated(tasks: Tasks, kept: float) -> Tasks:
    def deflate(cost: Cost) -> Cost:
        ms = cost.ms - cost.dispatch_ms * (1 - kept)
        return Cost(ms, cost.variance * (ms / cost.ms) ** 2, cost.dispatch_ms * kept, cost.calls)

    return {task: deflate(cost) for task, cost in tasks.items() if cost.ms}


def _has_enough(tasks: Tasks, controls: Mapping[Task, None]) -> bool:
    on_host = sum(cost.ms for task, cost in tasks.items() if task.pace is Pace.HOST)
    return sum(tasks[task].ms for task in controls) >= MIN_CONTROL_SHARE * on_host


def _weighted_median(values: list[tuple[float, float]]) -> float:
    rest = sum(weight for _, weight in values) / 2
    for value, weight in sorted(values):
        if (rest := rest - weight) <= 0:
            return value
    return 1

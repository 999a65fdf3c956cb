"""Where each step really ends, and which steps show the steady state."""

import msgspec
import numpy as np

from torchwhy.trace.arrays import FOREVER, NONE, Ints, Mask, find, median, run_starts, take
from torchwhy.trace.columns import Steps
from torchwhy.trace.events import Events
from torchwhy.trace.kinds import Keyed, Role

EMPTY_SHARE = 0.02  # of the usual number of events
PARTIAL_SHARE = 0.7
COLD_STARTUP_SHARE = 0.1  # of the step's time
COLD_RATIO = 1.5  # to the median of the later steps; it must also clear the slowest of them by
COLD_MARGIN = 1.2
MAX_COLD_STEPS = 10


class Status(Keyed):
    STEADY = 0
    COLD = 1
    PARTIAL = 2
    EMPTY = 3
    LOST = 4  # too much of its device work is missing from the trace
    SKIPPED = 5  # not among the steps asked for
    PREFILL = 6  # where the other steps are a token each
    PREEMPTED = 7  # other work took its core for longer than a step usually lasts


class StepBounds(msgspec.Struct, frozen=True):
    start: Ints
    end: Ints


def step_of(steps: Steps, times: Ints) -> Ints:
    """The step that each host time belongs to, or NONE. The moment between two steps goes to the first."""
    latest = np.searchsorted(steps.start, times, side="right") - 1
    return np.where(times < take(_owned_until(steps), latest, -FOREVER), latest, NONE)


def count_by_step(steps: Steps, times: Ints) -> Ints:
    if (times[1:] < times[:-1]).any():
        times = np.sort(times, kind="stable")  # a few sorted runs, one for each thread
    return np.searchsorted(times, _owned_until(steps)) - np.searchsorted(times, steps.start)


def _owned_until(steps: Steps) -> Ints:
    follows = np.append(steps.window[1:] == steps.window[:-1], False)
    return np.where(follows, np.append(steps.start[1:], 0), steps.end + (steps.source == "window"))


def follow_device(events: Events, rows: Ints) -> StepBounds:
    """A step ends when both its host span and its last device work have ended, and the next begins there."""
    steps, device = events.steps, events.device
    if steps.source == "window":
        return StepBounds(steps.start, steps.end)
    launched, work_end = events.launch_time[rows], device.end[rows]
    step = step_of(steps, launched)
    end = np.append(steps.end, 0)
    np.maximum.at(end, step, work_end)
    end = np.maximum.accumulate(end[:-1])
    start = np.append(steps.start[0], end[:-1])
    firsts = run_starts(steps.window)
    start[firsts] = np.maximum(start[firsts], steps.start[firsts])
    # Work that was queued before a stretch's first step delays it, and is not its own.
    strays = np.flatnonzero(step == NONE)
    strays = strays[np.argsort(work_end[strays], kind="stable")]
    own = find(step, firsts)
    begun = take(device.start, take(rows, own), -FOREVER)
    lows, highs = (np.searchsorted(work_end[strays], time, side="right") for time in (start[firsts], begun))
    for stretch in np.flatnonzero(lows < highs).tolist():
        first, ended = firsts[stretch], strays[lows[stretch] : highs[stretch]]
        earlier = ended[(ended < own[stretch]) & (launched[ended] < steps.start[first])]
        start[first] = work_end[earlier].max(initial=start[first])
    return StepBounds(np.minimum(start, end), end)


def classify(events: Events, own_ns: Ints, startup_ns: Ints, lost: Mask) -> Ints:
    """The status of each step. `own_ns` is its length without the profiler's time."""
    steps, host = events.steps, events.host
    status = np.full(len(steps), Status.STEADY)
    working = (host.is_operator | host.is_call) & (host.role != Role.PROFILER)
    # Operators measure a step best: how many runtime calls they make differs on first use.
    counted = host.is_operator if host.is_operator.any() else working
    size, anything = (count_by_step(steps, host.start[rows]) for rows in (counted, working))
    if steps.source != "window":
        firsts = run_starts(steps.window)
        edges = np.append(firsts, firsts - 1)
        inner = np.delete(size, edges)  # are whole, even if far smaller than the odd step that also validates
        full = median(inner[inner > 0]) if (inner > 0).sum() > 2 else size.max()
        status[edges] = _wholeness(size, size[edges], EMPTY_SHARE * full)
    if steps.source == "optimizer" and own_ns[0] < 0.9 * median(own_ns[1:]):
        status[0] = Status.PARTIAL  # nothing marks where it began
    status[~steps.finished] = Status.PARTIAL
    status[lost & (status == Status.STEADY)] = Status.LOST
    if len(host):
        status[(anything == 0) & (working.any() or not len(events.device))] = Status.EMPTY
    if passes := events.passes:
        # Counted by their middles, since a step and a pass need not begin at the same operator.
        middles = (passes.start + passes.end) // 2
        prefill = count_by_step(steps, middles[passes.prefill]) > 0
        if count_by_step(steps, middles).max() == 1 and (status[~prefill] == Status.STEADY).any():
            status[prefill] = Status.PREFILL
    steady = status == Status.STEADY
    preempted = steady & (core_waits(events) > median(own_ns))
    if 2 * preempted.sum() < steady.sum():  # or else that is how this job runs
        status[preempted] = Status.PREEMPTED
    whole = np.flatnonzero(status == Status.STEADY)
    status[whole[_cold(own_ns[whole], startup_ns[whole], _slowest_unprofiled(events))]] = Status.COLD
    if (status == Status.LOST).any() and (startup_ns > COLD_STARTUP_SHARE * own_ns)[whole].all():
        status[whole] = Status.COLD  # the steady steps are among those that were lost
    return status


def core_waits(events: Events) -> Ints:
    """For each step, how long the job was ready to run and had no core. Only a run knows."""
    waits = events.run.core_wait_ns if events.run else {}
    known = [waits.get(start, 0) for start in events.steps.start.tolist()] if waits else [0] * len(events.steps)
    return np.array(known, dtype=np.int64)


def _wholeness(size: Ints, own: Ints, least: float) -> Ints:
    """The status of steps at the edge of a recording, by their number of events against that of the other steps."""
    usual = np.sort(size[size > least])

    def among_others(position: Ints | int) -> Ints:
        past_itself = (own > least) & (np.searchsorted(usual, own) <= position)
        return np.asarray(np.append(usual, 0)[position + past_itself])

    is_short = own < PARTIAL_SHARE * among_others((len(usual) - (own > least)) // 4)
    short = np.where(own <= EMPTY_SHARE * among_others(0), Status.EMPTY, Status.PARTIAL)
    return np.where(is_short, short, Status.STEADY)


def _slowest_unprofiled(events: Events) -> int:
    return max(events.run.baseline_ns, default=0) if events.run else 0


def _cold(length: Ints, startup: Ints, slowest_elsewhere: int) -> Mask:
    cold: Mask = startup > COLD_STARTUP_SHARE * length
    comes_back = (cold[1:] & ~cold[:-1]).any()
    if cold.all() or (comes_back and cold.mean() >= 0.5):
        cold[:] = False  # compiling again and again is this job's steady state
    # Leading steps are cold when they all stand clear of the later ones. A stall that comes back,
    # such as a loader's, is part of the steady state even when it falls in the first step.
    for count in range(min(len(length) // 2, MAX_COLD_STEPS), 0, -1):
        leading, later = length[:count][~cold[:count]], np.sort(length[count:][~cold[count:]])
        if len(leading) and len(later):
            bar = max(COLD_RATIO * median(later), COLD_MARGIN * max(later[-1], slowest_elsewhere))
            if leading.min() > bar:
                cold[:count] = True
                break
    return cold

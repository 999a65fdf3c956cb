"""Fits a profiled ledger to the step time that was measured without the profiler."""

import msgspec
import numpy as np

from torchwhy.analysis.account import Account
from torchwhy.analysis.causes import Cause
from torchwhy.trace.arrays import NONE, Floats, median
from torchwhy.trace.events import Events

MAX_EVENT_NS = 5_000  # the most that recording one event is taken to cost
MAX_REMOVED_SHARE = 0.8  # of one cause, on the strength of its events alone
MISSED_SHARE = 0.2  # of the step
STALL_RATIO, NOTABLE_SHARE = 5, 0.1
MAX_GROWTH = 0.25  # of the host's time, when the unprofiled steps were the slower ones


class Fit(msgspec.Struct, frozen=True):
    factors: Floats  # for each cause
    missed_stall: bool = False  # that time lies in a few slow steps, and none like them was profiled
    unexplained_ns: float = 0  # per step: time that the unprofiled steps took and the profiled ones did not


def fit_to_baseline(events: Events, account: Account, baseline_ns: float) -> Fit:
    """Device time stays as measured. The host's shrinks, first where the profiler recorded the most events."""
    count = account.counted.sum()
    profiled = account.by_step[account.counted].sum(axis=0) / count
    segments = account.segments
    idle = account.counted[segments.step] & (segments.work == NONE)
    on_host = segments.by_cause(np.where(idle, 0, NONE), 1)[0] / count
    on_device = profiled - on_host
    on_host[Cause.PROFILER] = 0

    unexplained = _unseen_stalls_ns(events, account)
    excess = on_host.sum() + on_device.sum() - (baseline_ns - unexplained)
    if excess > 0:
        recorded = _events_by_cause(events, account) / count
        cost = min(excess / max(recorded.sum(), 1), MAX_EVENT_NS)
        on_host -= np.minimum(recorded * cost, MAX_REMOVED_SHARE * on_host)
        room = max(baseline_ns - unexplained - on_device.sum(), 0)
        on_host *= room / max(on_host.sum(), 1)
        on_device *= min(1, baseline_ns / max(on_device.sum(), 1))
    else:
        growth = min(-excess, MAX_GROWTH * on_host.sum())
        on_host *= 1 + growth / max(on_host.sum(), 1)
        unexplained += -excess - growth
    typical = median(np.array(events.run.baseline_ns)) if events.run else baseline_ns
    missed = bool(baseline_ns - typical > unexplained / 2 and unexplained > MISSED_SHARE * baseline_ns)
    return Fit((on_host + on_device) / np.maximum(profiled, 1e-9), missed, unexplained)


def _unseen_stalls_ns(events: Events, account: Account) -> float:
    """Per step: the time in unprofiled steps far longer than any profiled one. A GPU's host waits unevenly anyway."""
    if account.device is not None or events.run is None:
        return 0
    steps = np.array(events.run.baseline_ns)
    stalls = steps[steps > STALL_RATIO * max(account.by_step.sum(axis=1).max(), median(steps))]
    stalled = float((stalls - median(steps)).sum())
    return stalled / len(steps) if stalled > NOTABLE_SHARE * steps.sum() else 0


def _events_by_cause(events: Events, account: Account) -> Floats:
    """How many events the host recorded while it was the one being waited for."""
    segments = account.segments
    starts = events.host.start[events.on_main_crew]
    at = np.searchsorted(segments.start, starts, side="right") - 1
    at = at[(at >= 0) & (starts < (segments.start + segments.length)[at])] if len(segments.start) else at[:0]
    at = at[account.counted[segments.step[at]] & (segments.work[at] == NONE)]
    counts = np.bincount(segments.cause[at], minlength=len(Cause)).astype(np.float64)
    counts[Cause.PROFILER] = 0
    return counts

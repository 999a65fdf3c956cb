"""The whole account of one device, or of the CPU: steps, ledger, phases and regions in nanoseconds."""

import msgspec
import numpy as np

from torchwhy.analysis import evidence, ledger, phases
from torchwhy.analysis.causes import Cause
from torchwhy.analysis.scope import Scope, choose_device, choose_steps, require_timings
from torchwhy.analysis.steps import Status, StepBounds, classify, follow_device
from torchwhy.trace.arrays import Ints, Mask
from torchwhy.trace.events import Events


class Account(msgspec.Struct, frozen=True):
    device: int | None
    bounds: StepBounds
    segments: ledger.Segments
    status: Ints
    counted: Mask  # the steps that the figures are means of: the steady ones, if there are any
    by_step: Ints  # each row of these matrices has one column per cause
    by_phase: Ints | None  # summed over the counted steps, as the regions are
    regions: list[phases.Region]
    lost_launches: int
    unseen_device: str | None  # why no ledger could be drawn up


def account_for(events: Events, scope: Scope) -> Account:
    require_timings(events)
    device = choose_device(events, scope.device)
    rows = np.flatnonzero(events.device.device == device) if device is not None else np.empty(0, np.int64)
    bounds = follow_device(events, rows)
    unseen = evidence.unseen_device(events) if device is None else None
    phase_timeline = None if unseen else phases.phase_timeline(events)
    labels = phases.longest_labels(events)
    cuts = [events.host.start[labels], events.host.end[labels], *([phase_timeline.edges] if phase_timeline else [])]
    if unseen:
        segments = ledger.unexplained_segments(events, bounds)
    elif device is None:
        segments = ledger.cpu_segments(events, bounds, cuts)
    else:
        segments = ledger.device_segments(events, rows, bounds, cuts)
    by_step = segments.by_cause(segments.step, len(events.steps))
    losses = evidence.find_losses(events)
    own_ns = by_step.sum(axis=1) - by_step[:, Cause.PROFILER]
    status = classify(events, own_ns, by_step[:, Cause.STARTUP], losses.steps)
    if scope.steps is not None:
        counted = choose_steps(events, scope.steps)
        status[~counted] = Status.SKIPPED
    else:
        counted = _best_steps(status)
    return Account(
        device=device,
        bounds=bounds,
        segments=segments,
        status=status,
        counted=counted,
        by_step=by_step,
        by_phase=phases.split_by_phase(events, segments, phase_timeline, counted) if phase_timeline else None,
        regions=phases.split_by_label(events, labels, segments, counted),
        lost_launches=losses.launches,
        unseen_device=unseen,
    )


def _best_steps(status: Ints) -> Mask:
    for wanted in (Status.STEADY, Status.LOST, Status.COLD, Status.PARTIAL):
        if (status == wanted).any():
            return np.asarray(status == wanted)
    return np.ones(len(status), dtype=bool)

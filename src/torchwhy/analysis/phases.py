"""Splits the ledger by the phase of training, and by the user's own labels."""

import msgspec
import numpy as np

from torchwhy.analysis.causes import Cause, Phase
from torchwhy.analysis.ledger import Segments
from torchwhy.analysis.steps import step_of
from torchwhy.analysis.timeline import Timeline
from torchwhy.trace.arrays import FOREVER, NONE, Ints, Mask, flag, groups, mask_of, run_starts, sum_by, take
from torchwhy.trace.events import Events
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.kinds import Role

MAX_REGIONS = 200


class Region(msgspec.Struct, frozen=True):
    name: str
    calls: int
    ns_by_cause: Ints


def phase_timeline(events: Events) -> Timeline | None:
    """The phase of the main crew at each moment. None for a job that neither trains nor loads data."""
    host, own = events.host, events.on_main_crew
    is_backward, is_input = host.having(Role.BACKWARD) & own, host.having(Role.INPUT) & own
    is_update = host.having(Role.OPTIMIZER, Role.ZERO_GRAD) & own
    if not (is_backward | is_input | is_update).any():
        return None
    layers = [
        (updating(events).either(host.union(own & host.having(Role.ZERO_GRAD))), Phase.OPTIMIZER),
        (host.union(is_input), Phase.DATA),
    ]
    if not is_backward.any():
        return Timeline.paint(Phase.OTHER if is_update.any() else Phase.FORWARD, layers)
    nodes = host.union(is_backward)
    # One backward pass lasts until the main thread does something else.
    others = host.start[(host.is_operator | is_input | is_update) & (host.thread == events.main_thread)]
    others = others[~nodes.covers(others)]
    node_forward = events.forward_of_nodes
    linked = np.flatnonzero(is_backward & (node_forward != NONE))
    marks = host.start[np.append(np.flatnonzero(is_input | is_update), node_forward[linked])]
    marks = np.sort(marks) if len(linked) else others
    first = run_starts(np.searchsorted(marks, nodes.start))
    backward = Intervals(nodes.start[first], nodes.end[np.append(first[1:], len(nodes.start)) - 1])
    if len(linked):
        # Forward runs from the first operator that the pass differentiates.
        begins = np.full(len(first), FOREVER)
        np.minimum.at(begins, backward.index_at(host.start[linked]), host.start[node_forward[linked]])
    else:
        ended = np.sort(np.concatenate([[0], backward.end, host.end[own & host.having(Role.INPUT, Role.OPTIMIZER)]]))
        begins = ended[np.searchsorted(ended, backward.start, side="right") - 1]
    forward = Intervals.union(np.minimum(begins, backward.start), backward.start)
    return Timeline.paint(Phase.OTHER, [(forward, Phase.FORWARD), (backward, Phase.BACKWARD), *layers])


def updating(events: Events) -> Intervals:
    """When an optimizer updates. With a closure, as Lightning passes, that is only what follows the backward pass."""
    host = events.host
    updates = host.having(Role.OPTIMIZER) & events.on_main_crew
    backward_ends = np.sort(host.end[host.having(Role.BACKWARD)])
    last_backward = take(backward_ends, np.searchsorted(backward_ends, host.end[updates]) - 1)
    return Intervals.union(np.maximum(last_backward, host.start[updates]), host.end[updates])


def split_by_phase(events: Events, segments: Segments, phases: Timeline, counted: Mask) -> Ints:
    known = (segments.host_time != NONE) & (segments.crew == events.main_thread)
    phase = np.where(known, phases.at(segments.host_time), Phase.OTHER)
    return segments.by_cause(np.where(counted[segments.step], phase, NONE), len(Phase))


def longest_labels(events: Events) -> Ints:
    """The rows of the user's labels that are reported: those of the names that last longest in all."""
    host = events.host
    labels = np.flatnonzero(host.is_user_label)
    held = sum_by(host.name[labels], host.duration[labels] + 1, len(host.names))
    longest = mask_of(np.argsort(-held, kind="stable")[:MAX_REGIONS], len(held))
    return labels[longest[host.name[labels]]]


def split_by_label(events: Events, labels: Ints, segments: Segments, counted: Mask) -> list[Region]:
    """The time that each label is responsible for, labels inside it included."""
    host = events.host
    if not len(labels):
        return []
    totals: dict[int, Ints] = {}
    by_crew = dict(groups(np.where(counted[segments.step] & (segments.host_time != NONE), segments.crew, NONE)))
    for crew, rows in groups(events.crew[host.thread[labels]]):
        own = by_crew.get(crew, rows[:0])
        spans = {name: host.union(labels[rows[same]]) for name, same in groups(host.name[labels[rows]])}
        for cause, alike in groups(segments.cause[own]):
            order = own[alike[np.argsort(segments.host_time[own[alike]], kind="stable")]]
            times, running = segments.host_time[order], np.append(0, np.cumsum(segments.length[order]))
            for name, span in spans.items():
                within = running[np.searchsorted(times, span.end)] - running[np.searchsorted(times, span.start)]
                totals.setdefault(name, np.zeros(len(Cause), dtype=np.int64))[cause] += within.sum()
    calls = np.bincount(
        host.name[labels[flag(counted, step_of(events.steps, host.start[labels]))]], minlength=len(host.names)
    )
    regions = [Region(host.names[name], int(calls[name]), ns) for name, ns in totals.items() if ns.any()]
    return sorted(regions, key=lambda region: (-region.ns_by_cause.sum(), region.name))

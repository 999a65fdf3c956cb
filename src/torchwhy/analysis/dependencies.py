"""What each piece of device work waited for, and where the host waited for the device.

A trace records no dependencies between streams. One is assumed where work started just as another stream's
ended and nothing else explains the delay, and for the first launch after a call that makes a stream wait.
"""

import msgspec
import numpy as np

from torchwhy.trace.arrays import FOREVER, NONE, Ints, Mask, find, flag, groups, match_names, run_starts, take
from torchwhy.trace.events import Events
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.kinds import Role

CLOCK_SLACK_NS = 10_000  # host and device clocks agree to about this
HANDOVER_NS = 50_000  # from one stream's end to the start of work that waited for it
FULL_QUEUE_NS = 200_000  # a launch this slow, while the device works, is waiting for room in the queue
BLOCKED_NS, LONG_QUEUE = 20_000, 900  # so is one this slow, behind so many kernels; CUDA queues about a thousand


class Dependencies(msgspec.Struct, frozen=True):
    """Positions count within `rows`, the work of one device in order of its start."""

    rows: Ints
    start: Ints
    end: Ints
    stream: Ints
    issued: Ints  # when the host handed it over
    backlog: Mask  # launched before recording began
    previous: Ints  # on its stream, or NONE
    other: Ints  # on another stream, or NONE
    sync_start: Ints  # the main crew's blocking calls, in order
    sync_target: Ints  # the work that each one waits for, or NONE
    sync_wait_end: Ints
    waits: Intervals  # host time that only passes until the device catches up


def find_dependencies(events: Events, rows: Ints) -> Dependencies:
    host, device = events.host, events.device
    start, end, stream, launch = device.start[rows], device.end[rows], device.stream[rows], device.launch[rows]
    # A copy that begins before its call returns has kept the host waiting.
    blocking = flag(host.having(Role.COPY), launch) & (start + CLOCK_SLACK_NS < take(host.end, launch))
    issued = np.where(blocking, take(host.start, launch), device.queued[rows])
    issued = np.where(launch == NONE, start, np.minimum(issued, start))
    previous, leads_stream = np.full(len(rows), NONE), np.zeros(len(rows), dtype=bool)
    for _, own in groups(stream):
        leads_stream[own[: (launch[own] != NONE).argmax()]] = True
        previous[own[1:]] = own[:-1]
        issued[own] = np.minimum.accumulate(issued[own][::-1])[::-1]  # a stream runs in the order it was fed
    by_end = np.argsort(end, kind="stable")
    latest = np.searchsorted(end[by_end], start, side="right") - 1
    turns = run_starts(stream[by_end])
    before_its_turn = take(turns, np.searchsorted(turns, latest, side="right") - 1, 0) - 1
    latest_elsewhere = take(by_end, np.where(stream[by_end[latest]] == stream, before_its_turn, latest))
    ready = np.maximum(issued, take(end, previous, -FOREVER))
    other_end = take(end, latest_elsewhere, -FOREVER)
    held_up = (start - ready > CLOCK_SLACK_NS) & (other_end > ready) & (start - other_end < HANDOVER_NS)
    is_earlier = take(issued, latest_elsewhere, FOREVER) <= issued
    other = np.where((held_up | _follows_stream_wait(events, issued)) & is_earlier, latest_elsewhere, NONE)

    calls = np.flatnonzero(_is_sync(events) & events.on_main_crew)
    target = take(by_end, np.searchsorted(end[by_end], host.end[calls] + CLOCK_SLACK_NS, side="right") - 1)
    # An event that had already passed says nothing about the work that ended last.
    is_event = match_names(host.names, host.name[calls], lambda name: "Event" in name)
    real = (take(issued, target) <= host.start[calls]) & ~(is_event & (take(end, target) <= host.start[calls]))
    copies = np.flatnonzero(blocking & flag(events.on_main_crew, launch))
    calls, target = np.append(calls[real], launch[copies]), np.append(target[real], copies)
    order = np.argsort(host.start[calls], kind="stable")
    calls, target = calls[order], target[order]
    wait_end = np.clip(take(end, target), host.start[calls], host.end[calls])
    waits = Intervals.union(host.start[calls], wait_end).either(_full_queue(events, rows))
    backlog = (launch == NONE) & (issued <= issued[launch != NONE].min(initial=FOREVER)) & (launch != NONE).any()
    backlog |= leads_stream
    return Dependencies(
        rows, start, end, stream, issued, backlog, previous, other, host.start[calls], target, wait_end, waits
    )


def _is_sync(events: Events) -> Mask:
    host = events.host
    frees = host.having(Role.ALLOCATION)
    frees[frees] = match_names(host.names, host.name[frees], lambda name: name in ("cudaFree", "hipFree"))
    return host.having(Role.SYNC) | frees


def _follows_stream_wait(events: Events, issued: Ints) -> Mask:
    order = np.argsort(issued, kind="stable")
    waits = events.host.start[events.host.having(Role.STREAM_WAIT)]
    follows = np.zeros(len(issued) + 1, dtype=bool)
    follows[np.append(order, NONE)[np.searchsorted(issued[order], waits)]] = True
    return follows[:-1]


def _full_queue(events: Events, rows: Ints) -> Intervals:
    """The part of each blocked launch in which the device still ran work from before it."""
    host, device = events.host, events.device
    launches = host.having(Role.LAUNCH, Role.GRAPH_LAUNCH) & (host.duration > BLOCKED_NS)
    calls = np.flatnonzero(launches & events.on_main_crew)
    own = find(device.launch[rows], calls)
    ahead = own - np.searchsorted(device.start[rows], host.end[calls], side="right")
    said_full = host.union(host.having(Role.QUEUE_FULL)).overlap(host.start[calls], host.end[calls]) > 0
    blocked = said_full | (host.duration[calls] > FULL_QUEUE_NS) | (ahead >= LONG_QUEUE)
    calls = calls[blocked & (own != NONE) & (ahead >= 0)]
    return host.union(calls).both(device.union(rows)) if len(calls) else Intervals.none()

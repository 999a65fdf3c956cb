"""What a host thread was doing at each moment, as a cause of the ledger."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.timeline import Layer, Timeline
from torchwhy.trace.arrays import ALWAYS, FOREVER, NONE, Ints, Mask, distinct, flag, groups, runs
from torchwhy.trace.events import Events
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.kinds import Kind, Role, Work
from torchwhy.trace.names import is_torch_operator
from torchwhy.trace.nesting import rows_of_thread

LONG_NS = 250_000  # a silence this long is work of its own, not the cost of dispatch
DISPATCH_NS = 10_000  # what an operator on a CPU takes on a tensor of a few elements, under the profiler
FIRST_CALL_NS = 1_000_000  # a one-off stall this long in a library is loading or tuning
MANY = 20
BLOCK_ROWS = 1 << 17  # at a time, or the temporaries of a huge trace would outweigh its columns
LATE_LABEL_NS = 10_000_000
LARGE_COPY_NS = 50_000  # below this, a transfer's call costs about as much as any launch


class Activity:
    """The host's side of the ledger, for one crew of threads (see `Events.crew`)."""

    def __init__(self, events: Events, crew: int) -> None:
        self._events = events
        self._host = events.host
        self._own: Mask = np.asarray((events.crew == crew)[events.host.thread])

    def on_cpu(self) -> Timeline:
        """For a job with no device: operator time beyond the cost of dispatch is compute."""
        start, end, owner = self._silences(DISPATCH_NS)
        waiting = self._host.role[owner] == Role.COLLECTIVE
        layers = [
            (self._events.releases.both(self._outside), Cause.COMPUTE),
            (Intervals.union(start[~waiting] + DISPATCH_NS, end[~waiting]), Cause.COMPUTE),
            (Intervals.union(start[waiting] + DISPATCH_NS, end[waiting]), Cause.COMMUNICATION),
        ]
        return self._paint(layers)

    def while_device_idles(self) -> Timeline:
        host, device = self._host, self._events.device
        start, end, owner = self._silences(LONG_NS)
        launched = np.sort(host.start[device.launch[flag(self._own, device.launch)]])
        launches = np.searchsorted(launched, host.end[owner]) > np.searchsorted(launched, host.start[owner])
        in_torch = host.named(is_torch_operator)[owner]
        dispatching = host.is_call[owner] | (in_torch & launches) | (host.role[owner] == Role.COLLECTIVE)
        stalled = dispatching & (host.role[owner] != Role.COLLECTIVE) & (end - start >= FIRST_CALL_NS)
        stalled &= ~self._having(Role.COPY, Role.SYNC)[owner]
        stalled[stalled] = self._one_off(owner[stalled])
        allocations = np.flatnonzero(self._having(Role.ALLOCATION))
        # The device idles inside a sync only while the thread wakes; longer, and it waits for work unseen.
        syncs = np.flatnonzero(self._having(Role.SYNC) & (host.duration > LONG_NS))
        copies = device.launch[(device.work == Work.TRANSFER) & (device.duration >= LARGE_COPY_NS)]
        layers = [
            (Intervals.union(start[~dispatching], end[~dispatching]), Cause.HOST),
            (Intervals.union(host.start[syncs], host.end[syncs] - LONG_NS), Cause.UNATTRIBUTED),
            (host.union(copies[flag(self._own, copies)]), Cause.TRANSFER),
            (Intervals.union(start[stalled], end[stalled]), Cause.STARTUP),
            (host.union(allocations[self._one_off(allocations)]), Cause.STARTUP),
        ]
        return self._paint(layers)

    def _paint(self, inside_operators: Sequence[Layer]) -> Timeline:
        host = self._host
        outside = self._outside
        # Without operators on record, a pause between two launches could be anything.
        pause = Cause.HOST if host.is_operator.any() else Cause.UNATTRIBUTED
        layers = [
            (outside, pause),
            (self._waits_for_collectives(outside), Cause.COMMUNICATION),
            *inside_operators,
            (self._events.collections, Cause.HOST),
            (host.union(self._having(Role.INPUT)), Cause.INPUT),
            (host.union(self._having(Role.LOADING)), Cause.STARTUP),
            (preparing(self._events), Cause.STARTUP),
            (host.union(host.having(Role.PROFILER)), Cause.PROFILER),
        ]
        return Timeline.paint(Cause.OVERHEAD, layers)

    def _having(self, *roles: Role) -> Mask:
        return self._host.having(*roles) & self._own

    @cached_property
    def _at_work(self) -> Intervals:
        host = self._host
        working = host.is_operator | host.is_call
        if not host.named(lambda name: name.startswith(("## Call Compiled", "Pregraph"))).any():
            # Until PyTorch 2.8 a compiled region is the only event around its generated code.
            working |= host.having(Role.COMPILED_REGION)
        working &= self._own
        return host.union(working & ~flag(working, host.parent))

    @cached_property
    def _outside(self) -> Intervals:
        return self._at_work.gaps(*ALWAYS).at_least(LONG_NS)

    def _silences(self, longer_than: int) -> tuple[Ints, Ints, Ints]:
        """Stretches inside operators in which no event begins or ends, each with the event that it lies in."""
        host = self._host
        is_long = (host.duration > longer_than) & host.finished
        blocks = (slice(first, first + BLOCK_ROWS) for first in range(0, len(host) + 1, BLOCK_ROWS))
        found = [self._silences_in(block, is_long, longer_than) for block in blocks]
        start, end, owner = map(np.concatenate, zip(*found, strict=True))
        return start, end, owner

    def _silences_in(self, block: slice, is_long: Mask, longer_than: int) -> tuple[Ints, Ints, Ints]:
        """Those that follow the start or the end of these events."""
        host = self._host

        def following(rows: Ints) -> Ints:
            """The next start on the same thread."""
            after = np.minimum(rows + 1, len(host) - 1)
            return np.where((after > rows) & (host.thread[after] == host.thread[rows]), host.start[after], FOREVER)

        parent = host.parent[block]
        opening = np.flatnonzero(is_long[block]) + block.start
        closing = np.flatnonzero(is_long[parent] & (parent != NONE)) + block.start
        opening_end, closing_end = np.minimum(host.end[opening], following(opening)), host.end[host.parent[closing]]
        for thread, part in runs(host.thread[closing]):
            own, rows = rows_of_thread(host.thread, thread), closing[part]
            later = np.maximum(np.searchsorted(host.start[own], host.end[rows]) + own.start, rows + 1)
            closing_end[part] = np.minimum(closing_end[part], following(later - 1))
        owner = np.concatenate([opening, host.parent[closing]])
        start = np.concatenate([host.start[opening], host.end[closing]])
        end = np.concatenate([opening_end, closing_end])
        silent = np.flatnonzero(end - start > longer_than)
        owner, start, end = owner[silent], start[silent], end[silent]
        keep = self._own[owner] & self._at_work.covers(start) & (host.kind[owner] != Kind.TOOL)
        # Gloo's labels are on threads of their own, beside whatever the job is doing.
        keep &= (host.role[owner] != Role.COLLECTIVE) | (host.kind[owner] != Kind.LABEL) | (host.parent[owner] != NONE)
        return start[keep], end[keep], owner[keep]

    def _one_off(self, rows: Ints) -> Mask:
        """Which of these slow events are first-call costs: their name is slow in the first step alone."""
        host, steps = self._host, self._events.steps
        name = host.name[rows]
        late = host.start[rows] >= steps.end[0]
        recurs = np.bincount(name[late], minlength=len(host.names)) > 0
        if len(steps) == 1:
            # With no later step to compare, a cost that goes on to the end of the window recurs.
            late = host.start[rows] >= (steps.start[0] + steps.end[0]) // 2
            calls = np.bincount(host.name, minlength=len(host.names))
            slow = np.bincount(name, minlength=len(host.names))
            recurs = (np.bincount(name[late], minlength=len(host.names)) >= MANY) & (2 * slow >= calls)
        return np.asarray(~recurs[name])

    def _waits_for_collectives(self, outside: Intervals) -> Intervals:
        """Gloo runs on threads of its own. A pause lasts until the last collective that ends within it."""
        host = self._host
        rows = np.flatnonzero(host.on_collective_threads)
        if not len(rows):
            return Intervals.none()
        calls = (host.role == Role.COLLECTIVE) & ~host.on_collective_threads
        start, end = host.start[rows], host.end[rows]
        pause = np.where(host.finished[rows], outside.index_at(end), NONE)
        ended = Intervals.union(np.maximum(outside.start[pause], start)[pause != NONE], end[pause != NONE])
        # Gloo closes its label late, or never. Then the call before a pause, or DDP's copy after it, tells.
        copies = host.named(lambda name: name.endswith("reducer::copy_bucket_to_grad"))
        before_copy = Intervals.union(host.start[copies] - LONG_NS, host.start[copies] + 1)
        waits = np.isin(outside.start, host.end[calls]) | before_copy.covers(outside.end)
        late = Intervals.union(np.where(host.finished[rows], np.maximum(start, end - LATE_LABEL_NS), start), end)
        waits &= late.covers(outside.end - 1)
        return ended.either(Intervals(outside.start[waits], outside.end[waits]))


def activities_of(events: Events, work: Ints, feeder: Ints) -> dict[int, Timeline]:
    """Of the main crew, and of each other that fed a device this work. A server can have thousands."""
    host, main = events.host, events.main_thread
    activities = {main: Activity(events, main).while_device_idles()}
    if (feeder != main).any():
        stops_all = host.having(Role.PROFILER, Role.COMPILING, Role.CAPTURE_BEGIN, Role.CAPTURE_END)
        shared = np.flatnonzero(stops_all | host.on_collective_threads)
        for crew, rows in groups(feeder):
            if crew != main:
                own = rows_of_thread(host.thread, crew)
                part = events.only(distinct(np.append(np.arange(own.start, own.stop), shared)), work[rows])
                activities[crew] = Activity(part, crew).while_device_idles()
    return activities


def preparing(events: Events) -> Intervals:
    """When code was being compiled, or a CUDA graph captured. Nothing that runs then is steady work."""
    host = events.host
    compiling = host.having(Role.COMPILING)
    begins = host.start[host.having(Role.CAPTURE_BEGIN)]
    ends = np.append(np.sort(host.end[host.having(Role.CAPTURE_END)]), events.windows.end[-1] + 1)
    capture_ends = ends[np.minimum(np.searchsorted(ends, begins), len(ends) - 1)]
    return Intervals.union(np.append(host.start[compiling], begins), np.append(host.end[compiling], capture_ends))

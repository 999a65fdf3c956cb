"""One device's memory: how much is in use after each event, and each block from its allocation to its free."""

from functools import cached_property

import msgspec
import numpy as np

from torchwhy.analysis.phases import phase_timeline
from torchwhy.analysis.places import Places, Spots
from torchwhy.analysis.scope import Scope, choose_steps
from torchwhy.analysis.steps import step_of
from torchwhy.analysis.timeline import Timeline
from torchwhy.trace import nesting
from torchwhy.trace.arrays import (
    NONE,
    Ints,
    Mask,
    find,
    flag,
    groups,
    mask_of,
    match_names,
    number_rows,
    take,
)
from torchwhy.trace.columns import MemoryEvents
from torchwhy.trace.events import Events
from torchwhy.trace.kinds import Role
from torchwhy.trace.memory import Census, Use
from torchwhy.trace.run import Site


class Origin(msgspec.Struct, frozen=True):
    site: Site | None = None
    module: str | None = None
    operator: str | None = None


class Heap:
    """`born` and `died` are positions among the events; a block that is never freed dies after the last."""

    def __init__(self, events: Events, device: int, steps: Mask | None) -> None:
        self.events, self.device = events, device
        memory = events.memory
        self.rows = np.flatnonzero(memory.device == device)
        self.time, self.change = memory.time[self.rows], memory.size[self.rows]
        self.count = len(self.rows)
        self.address = memory.address[self.rows]
        self.has_blocks = bool((self.address != NONE).any())
        self.born, self.died = self._pair()
        self.size = self.change[self.born]
        reserved = memory.reserved[self.rows]
        self.reserved = reserved if device != NONE and reserved.max() > 0 else None
        self.level, self.is_whole = self._levels(memory)
        self.first_on_record = max(int(np.searchsorted(self.time, 0)) - 1, 0) if events.stacks else 0
        self._step_of_event = step_of(events.steps, self.time)
        wanted = self.level if steps is None else np.where(flag(steps, self._step_of_event), self.level, NONE)
        # The last of equal peaks: by then the most of what is alive was allocated on record.
        self.peak = self.count - 1 - int(wanted[::-1].argmax())
        self.peak_bytes, self.peak_step = int(self.level[self.peak]), int(self._step_of_event[self.peak])

    def _pair(self) -> tuple[Ints, Ints]:
        order = np.argsort(self.address, kind="stable")
        address, died = self.address[order], np.full(self.count, self.count)
        same = np.flatnonzero(address[1:] == address[:-1])
        died[order[same]] = order[same + 1]  # by a free, or by the next block there if the free was lost
        # What is freed between two cycles is not on record, so no block is followed into the next.
        cycles = np.append(np.searchsorted(self.time, self.events.windows.start[1:]), self.count)
        if len(cycles) > 1:
            died = np.minimum(died, cycles[np.searchsorted(cycles, np.arange(self.count), side="right")])
        born = np.flatnonzero((self.change > 0) & self.has_blocks)
        return born, died[born]

    def _levels(self, memory: MemoryEvents) -> tuple[Ints, bool]:
        """And whether they count all memory: on a CPU, torch counts only what it allocated while recording."""
        stated = memory.allocated[self.rows]
        if self.device == NONE and self.has_blocks:  # torch's own total still holds what earlier recordings left
            level = self.sum_alive(np.ones(len(self.born), dtype=bool)) + int(self.older.sum())
            return level, bool(self.events.censuses)
        if (stated >= 0).all() and stated.any():
            return stated, self.device != NONE
        level = np.cumsum(self.change)
        return level - min(int(level.min()), 0), False

    def sum_alive(self, blocks: Mask) -> Ints:
        """The bytes of these blocks that are alive after each event."""
        change = np.zeros(self.count + 1, dtype=np.int64)
        change[self.born[blocks]] = self.size[blocks]
        np.subtract.at(change, self.died[blocks], self.size[blocks])
        return np.cumsum(change[:-1])

    @cached_property
    def at_peak(self) -> Mask:
        return np.asarray((self.born <= self.peak) & (self.died > self.peak))

    @cached_property
    def step(self) -> Ints:
        """The step that allocated each block, or NONE."""
        return self._step_of_event[self.born]

    @cached_property
    def in_peak_step(self) -> Mask:
        return np.asarray(self._step_of_event == self.peak_step)

    @cached_property
    def older_at_peak(self) -> int:
        return max(self.peak_bytes - int(self.size[self.at_peak].sum()), 0)

    def mask(self, blocks: Ints) -> Mask:
        return mask_of(blocks, len(self.born))

    @cached_property
    def older(self) -> Ints:
        """Bytes by use of the tensors that were there before the window, and stayed to its end."""
        if not self.events.censuses:
            return np.zeros(len(Use), dtype=np.int64)
        last = self.events.censuses[-1]
        kept = self.address[self.born[self.died == self.count]]
        rows = (last.device == self.device) & (find(kept, last.address) == NONE)
        return np.bincount(last.use[rows], last.size[rows], len(Use)).astype(np.int64)

    def counted_in(self, census: Census, use: Use | None = None) -> int:
        return int(census.size[(census.device == self.device) & ((census.use == use) | (use is None))].sum())

    def stated_use(self, blocks: Ints) -> Ints:
        """What the last census says of these blocks, if they lived to see it; else NONE."""
        if not self.events.censuses:
            return np.full(len(blocks), NONE)
        last = self.events.censuses[-1]
        use = take(last.use, find(last.address, self.address[self.born[blocks]]))
        return np.where(self.died[blocks] == self.count, use, NONE)

    @cached_property
    def phases(self) -> Timeline | None:
        return phase_timeline(self.events) if self.events.has_timings else None

    @cached_property
    def places(self) -> Places:
        return Places(self.events)

    @cached_property
    def _called(self) -> Ints:
        """For each host event, the operator that the job's code, or the backward pass, called."""
        host = self.events.host
        named = match_names(host.names, host.name, lambda name: "::" in name and "evaluate_function" not in name)
        named |= host.having(Role.BACKWARD) & (host.parent != NONE) & (take(host.role, host.parent) == Role.BACKWARD)
        return nesting.nearest(host.parent, nesting.outermost(host.parent, named & host.is_operator))

    def around(self, positions: Ints) -> Ints:
        """The innermost host event that was open at each of these events."""
        return self.events.host.enclosing(self.events.memory.thread[self.rows[positions]], self.time[positions])

    def caller(self, positions: Ints) -> Ints:
        return take(self._called, self.around(positions))

    def spots(self, positions: Ints) -> Spots:
        """These events, with those of the backward pass at its forward operator."""
        host, forward = self.events.host, take(self.events.forward, self.around(positions))
        thread = np.where(forward == NONE, self.events.memory.thread[self.rows[positions]], take(host.thread, forward))
        time = np.where(forward == NONE, self.time[positions], take(host.start, forward))
        return Spots(thread, time, np.abs(self.change[positions]))

    def origins(self, positions: Ints) -> tuple[list[Origin], Ints]:
        """The distinct origins of these events, and which of them each has."""
        events = self.events
        if stacks := events.stacks:
            site, operator = stacks.site[self.rows[positions]], stacks.operator[self.rows[positions]]
            module, operators = np.full(len(site), NONE), stacks.operators
        else:
            site, module = self.places.codes(self.spots(positions))
            operator, operators = take(events.host.name, self.caller(positions)), events.host.names
        modules, (number, example) = self.places.module_groups(module), number_rows(site, module, operator)
        found: dict[Origin, int] = {}
        merged = []
        for line, owner, name in zip(*(column[example].tolist() for column in (site, module, operator)), strict=True):
            where = None if line == NONE else stacks.sites[line] if stacks else self.places.site(line)
            origin = Origin(where, modules.get(owner), None if name == NONE else operators[name])
            merged.append(found.setdefault(origin, len(found)))
        which = np.array(merged, dtype=np.int64)[number]
        return list(found), which

    def main_origin(self, positions: Ints) -> Origin:
        """The origin of the most bytes among these events."""
        if not len(positions):
            return Origin()
        origins, which = self.origins(positions)
        return origins[int(np.bincount(which, np.abs(self.change[positions])).argmax())]


def heap_of(events: Events, scope: Scope) -> Heap | None:
    """Of the wanted device; else of the accelerator that allocates most; else of the host. None without events."""
    # A run's memory is from its detail window, whose steps are not the ones that can be chosen.
    steps = None if scope.steps is None or events.detail else choose_steps(events, scope.steps)
    events = events.detail or events
    memory = events.memory
    moved = {device: int(np.abs(memory.size[rows]).sum()) for device, rows in groups(memory.device)}
    if not any(moved.values()):
        return None
    busiest = max(moved, key=lambda each: (each != NONE, moved[each]))
    return Heap(events, scope.device if scope.device in moved and scope.device is not None else busiest, steps)

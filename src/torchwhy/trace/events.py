"""Everything recorded for one process, and the links that are derived from it on demand."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from torchwhy.trace import links, nesting, passes, steps
from torchwhy.trace.arrays import NONE, Ints, Mask, find, match_names, take
from torchwhy.trace.columns import DeviceWork, HostEvents, MemoryEvents, Spans, Steps
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.kinds import Note, Role
from torchwhy.trace.memory import Census, Failure, Stacks
from torchwhy.trace.names import MODULE_PREFIX
from torchwhy.trace.run import Run


class DeviceTotals(msgspec.Struct, frozen=True):
    """Device work in the whole input, every rank in it included."""

    events: int
    busy_ns: int


class Events(msgspec.Struct, dict=True, eq=False, kw_only=True):
    host: HostEvents
    device: DeviceWork
    read_frames: Callable[[], Spans]
    read_memory: Callable[[], MemoryEvents]
    files: list[Path]
    thread_ids: list[str]
    device_names: dict[int, str]  # every device that the machine listed, used or not
    compute_major: int  # their lowest compute capability, or 0
    windows: Intervals  # the stretches of recording, one for each file
    host_end: int  # of the job's own host time; the device may work on
    origin_ns: int  # time zero, since the Unix epoch where the trace tells
    complete: bool  # false when the input ends before its last event
    has_frames: bool
    totals: DeviceTotals | None
    rank: int | None
    world_size: int
    ranks: list[int]  # every rank in the input
    health: list[Note]
    has_timings: bool = True
    stacks: Stacks | None = None  # of a snapshot
    failure: Failure | None = None
    # Only a recorded run has the rest.
    run: Run | None = None
    known_steps: Steps | None = None
    detail: "Events | None" = None  # the detail window on its own clock
    censuses: list[Census] = []  # before and after the detail window
    first_census: tuple[int, Census] | None = None  # and how many steps before the last it was taken
    lines: Spans | None = None  # of the user's own code
    logged_modules: Spans | None = None
    collections: Intervals = msgspec.field(default_factory=Intervals.none)  # of garbage
    releases: Intervals = msgspec.field(default_factory=Intervals.none)  # of large CPU tensors, to the system

    @cached_property
    def _unordered_frames(self) -> Spans:
        return self.read_frames()

    def frames_named(self, test: Callable[[str], object]) -> Spans:
        """Some of the Python frames. There are often millions, and only those wanted are put in order."""
        frames = self._unordered_frames
        return Spans.ordered(*msgspec.structs.astuple(frames.subset(match_names(frames.names, frames.name, test))))

    def frames_begun_in(self, time: Intervals) -> int:
        return int(time.covers(self._unordered_frames.start).sum())

    @cached_property
    def frames(self) -> Spans:
        return self.frames_named(bool)

    @cached_property
    def modules(self) -> Spans:
        """The calls of `nn.Module`s."""
        if self.logged_modules is not None:
            return self.logged_modules
        modules = self.frames_named(lambda name: name.startswith(MODULE_PREFIX))
        modules.names = [name.removeprefix(MODULE_PREFIX) for name in modules.names]
        return modules

    def device_name(self, device: int | None) -> str:
        # ROCm numbers its devices one way in the events and another in the list, which is harmless if all are alike.
        names = set(self.device_names.values())
        return "" if device is None else names.pop() if len(names) == 1 else self.device_names.get(device, "")

    def only(self, rows: Ints, work: Ints) -> "Events":
        """These host events, in their order, and this device work. Frames and lines are left whole."""
        device = self.device.only(work)
        device.launch = find(rows, device.launch)
        part = msgspec.structs.replace(self, host=self.host.only(rows), device=device, known_steps=self.steps)
        part.main_thread, part.crew = self.main_thread, self.crew
        return part

    @cached_property
    def memory(self) -> MemoryEvents:
        return self.read_memory()

    @cached_property
    def steps(self) -> Steps:
        return self.known_steps or steps.find_steps(self)

    @cached_property
    def passes(self) -> passes.Passes | None:
        """Only where a language model generates."""
        return passes.find_passes(self)

    def with_steps(self, other: Steps, run: Run | None) -> "Events":
        part = msgspec.structs.replace(self, known_steps=other, run=run)
        part.main_thread, part.crew, part.passes = self.main_thread, self.crew, None
        return part

    @cached_property
    def main_thread(self) -> int:
        """The thread that runs the steps."""
        host = self.host
        backward = np.zeros(len(self.thread_ids), dtype=bool)
        backward[host.thread[host.having(Role.BACKWARD)]] = True
        for candidates in (
            host.having(Role.STEP),
            host.having(Role.OPTIMIZER),
            host.is_operator & (host.forward_thread == 0) & ~backward[host.thread] & (host.sequence != NONE),
            host.is_operator,
            host.finished,
        ):
            if candidates.any():
                return int(np.bincount(host.thread[candidates]).argmax())
        return 0

    @cached_property
    def crew(self) -> Ints:
        """For each thread, the thread that it acts for.

        The main thread sleeps while autograd's threads run the backward pass, so they count as one.
        A thread with no operators on record is explained by the main thread too.
        """
        host = self.host
        crew = np.full(max(len(self.thread_ids), 1), self.main_thread)
        own = host.thread[host.is_operator]
        crew[own] = own
        crew[host.thread[host.having(Role.BACKWARD)]] = self.main_thread
        return crew

    @cached_property
    def on_main_crew(self) -> Mask:
        return np.asarray((self.crew == self.main_thread)[self.host.thread])

    @cached_property
    def forward(self) -> Ints:
        """For each host event of the backward pass, the forward operator that it differentiates."""
        nodes = self.forward_of_nodes
        return take(nodes, nesting.nearest(self.host.parent, np.asarray(nodes != NONE)))

    @cached_property
    def forward_of_nodes(self) -> Ints:
        return links.forward_operators(self.host)

    @cached_property
    def launcher(self) -> Ints:
        """For each piece of device work, the operator that launched it.

        A launch outside any, such as a bare graph replay, stands for itself.
        """
        host, launch = self.host, self.device.launch
        around = take(nesting.nearest(host.parent, host.is_operator), launch)
        return np.where(around == NONE, launch, around)

    @cached_property
    def launch_time(self) -> Ints:
        """When the host asked for each piece of device work. NONE where the launch is not on record."""
        return take(self.host.start, self.device.launch)

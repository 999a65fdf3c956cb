"""Everything recorded for one process, and the links that are derived from it on demand."""

from collections.abc import Callable
from functools import cached_property

import msgspec
import numpy as np

from torchwhy.trace import links, nesting, steps
from torchwhy.trace.arrays import NONE, Ints, Mask, match_names, take
from torchwhy.trace.columns import DeviceWork, HostEvents, MemoryEvents, Spans, Steps
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.kinds import Note, Role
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
    thread_ids: list[str]
    device_names: dict[int, str]  # every device that the machine listed, used or not
    windows: Intervals  # the stretches of recording, one for each file
    origin_ns: int  # time zero, since the Unix epoch where the trace tells
    complete: bool  # false when the input ends before its last event
    has_frames: bool
    totals: DeviceTotals | None
    rank: int | None
    ranks: list[int]  # every rank in the input
    health: list[Note]
    # Only a recorded run has the rest.
    run: Run | None = None
    known_steps: Steps | None = None
    lines: Spans | None = None  # of the user's own code
    logged_modules: Spans | None = None
    collections: Intervals = msgspec.field(default_factory=Intervals.none)  # of garbage

    @cached_property
    def frames(self) -> Spans:
        return self.read_frames()

    @cached_property
    def modules(self) -> Spans:
        """The calls of `nn.Module`s."""
        if self.logged_modules is not None:
            return self.logged_modules
        frames = self.frames
        modules = frames.subset(match_names(frames.names, frames.name, lambda n: n.startswith(MODULE_PREFIX)))
        modules.names = [name.removeprefix(MODULE_PREFIX) for name in frames.names]
        return modules

    @cached_property
    def memory(self) -> MemoryEvents:
        return self.read_memory()

    @cached_property
    def steps(self) -> Steps:
        return self.known_steps or steps.find_steps(self)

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
        return np.asarray(self.crew[self.host.thread] == self.main_thread)

    @cached_property
    def forward(self) -> Ints:
        """For each host event of the backward pass, the forward operator that it differentiates."""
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

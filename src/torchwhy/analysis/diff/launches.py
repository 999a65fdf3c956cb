"""What a step asks of the device, or of the CPU's own kernels, and what asking costs the host."""

import re
from typing import NamedTuple

import msgspec
import numpy as np

from torchwhy.analysis.account import Account
from torchwhy.analysis.diff.breakdown import WRAPPERS, operator_name
from torchwhy.analysis.steps import step_of
from torchwhy.knowledge.operators import moves_no_data
from torchwhy.trace import nesting
from torchwhy.trace.arrays import NONE, Ints, Mask, flag, match_names, number_rows, take
from torchwhy.trace.events import Events
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.kinds import Role

_PREPARES = re.compile(r"aten::(?:to|contiguous|fill_|zero_|zeros\w*)$")
_OWN_KERNEL = re.compile(r"mm$|_for_cpu|::mkldnn_|::convolution_backward$|::_foreach_|::_fused_(?!sdp)")


class Launch(NamedTuple):
    """On a CPU, a kernel is an operator that does work itself, or generated code that Inductor has labelled."""

    kernel: str
    operator: str  # the innermost
    caller: str  # the operator around that one, if any


class Tally(msgspec.Struct):
    """Per step, as profiled."""

    calls: float = 0
    ms: float = 0


class Launches(msgspec.Struct, frozen=True):
    on_device: bool
    kernels: dict[Launch, Tally]
    operators: dict[str, float]  # calls per step
    launch_calls: float
    graph_replays: float
    host_ms: float  # the host's step, without its waits for the device
    wrappers: Tally  # of torch.compile

    def by_kernel(self) -> dict[str, Tally]:
        totals: dict[str, Tally] = {}
        for launch, tally in self.kernels.items():
            total = totals.setdefault(launch.kernel, Tally())
            total.calls, total.ms = total.calls + tally.calls, total.ms + tally.ms
        return totals


def launches_of(events: Events, account: Account) -> Launches:
    host, device, steps = events.host, events.device, events.steps
    count = int(account.counted.sum())
    counted = flag(account.counted, step_of(steps, host.start)) & host.finished
    self_ns = host.self_time
    # An operator that calls itself again is one call.
    operators = counted & host.is_operator
    once = operators & (take(host.name, host.parent) != host.name)
    if account.device is None:
        rows = np.flatnonzero(_works(events, operators))
        names, kernel, ns = host.names, host.name[rows], self_ns[rows]
    else:
        bounds = Intervals.union(account.bounds.start[account.counted], account.bounds.end[account.counted])
        launched = flag(account.counted, step_of(steps, events.launch_time))
        work = (device.device == account.device) & np.where(
            device.launch == NONE, bounds.covers(device.start), launched
        )
        rows, names, kernel, ns = events.launcher[work], device.names, device.name[work], device.duration[work]
    above = take(host.parent, rows)
    operator, caller = take(host.name, rows), np.where(flag(host.is_operator, above), take(host.name, above), NONE)
    number, example = number_rows(kernel, operator, caller)
    kernels = {
        Launch(
            names[kernel[row]], *(host.names[code] if code != NONE else "" for code in (operator[row], caller[row]))
        ): Tally(calls / count, ms / count)
        for row, calls, ms in zip(
            example.tolist(), np.bincount(number).tolist(), (np.bincount(number, ns) / 1e6).tolist(), strict=True
        )
    }
    calls = np.bincount(host.name[once], minlength=len(host.names)) / count
    asking = counted & host.having(Role.LAUNCH, Role.GRAPH_LAUNCH)
    waiting = host.union(counted & events.on_main_crew & host.having(Role.SYNC, Role.PROFILER))
    start, end = steps.start[account.counted], steps.end[account.counted]
    return Launches(
        on_device=account.device is not None,
        kernels=kernels,
        operators={host.names[code]: float(calls[code]) for code in np.flatnonzero(calls).tolist()},
        launch_calls=float(nesting.outermost(host.parent, asking).sum()) / count,
        graph_replays=float((counted & host.having(Role.GRAPH_LAUNCH)).sum()) / count,
        host_ms=float((end - start - waiting.overlap(start, end)).sum()) / count / 1e6,
        wrappers=_wrappers(events, counted, self_ns, count),
    )


def _works(events: Events, operators: Mask) -> Mask:
    host = events.host
    working = operators & match_names(host.names, host.name, lambda name: "::" in name and not moves_no_data(name))
    working &= host.having(Role.PLAIN)
    # An operator that has another do its work is no kernel. One that only converts or fills a tensor first is.
    preparing = nesting.inside(host.parent, host.named(_PREPARES.match))
    delegated = working & ~preparing
    delegates = nesting.subtree_sums(host.parent, delegated.astype(np.int64)) > delegated
    own_kernel = match_names(host.names, host.name, _OWN_KERNEL.search)
    generated = operators & match_names(host.names, host.name, lambda name: "cpp_fused" in name)
    again = take(host.name, host.parent) == host.name
    return np.asarray((working & (own_kernel | ~delegates) | generated) & ~(again & own_kernel))


def _wrappers(events: Events, counted: Mask, self_ns: Ints, count: int) -> Tally:
    host = events.host
    regions = counted & host.having(Role.COMPILED_REGION)
    if not regions.any():
        return Tally()
    rows = np.flatnonzero(counted)
    number, example = number_rows(host.name[rows], host.role[rows])
    is_wrapper = [operator_name(host.names[host.name[row]], host.role[row]) == WRAPPERS for row in rows[example]]
    rows = rows[np.array(is_wrapper)[number]]
    if not host.named(lambda name: name.startswith("## Call Compiled")).any():
        rows = rows[host.role[rows] == Role.COMPILED_WRAPPER]  # with no event of its own, the code is in the region
    return Tally(float(regions.sum()) / count, float(self_ns[rows].sum()) / count / 1e6)

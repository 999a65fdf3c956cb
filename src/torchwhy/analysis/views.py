"""Each way to look at the time, as a tree of calls with their own cost. Tables are sums over these."""

from collections.abc import Callable
from functools import cache

import msgspec
import numpy as np

from torchwhy.analysis.scope import Scope, choose_device, choose_steps, require_timings
from torchwhy.analysis.steps import step_of
from torchwhy.errors import TorchwhyError
from torchwhy.trace import nesting
from torchwhy.trace.arrays import ALWAYS, FOREVER, NONE, Ints, Mask, flag, number_rows, sum_by, take
from torchwhy.trace.columns import Spans
from torchwhy.trace.events import Events
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.kinds import Kind, Role
from torchwhy.trace.passes import Passes
from torchwhy.trace.shapes import describe_inputs
from torchwhy.wording import NO_LINE, NO_SHAPES

NO_LAUNCH = "(launch not recorded)"
PHASES = ["decode", "prefill"]


class Calls(msgspec.Struct):
    """One row for each call. A parent precedes its children."""

    names: list[str]
    name: Ints
    parent: Ints
    self_cpu: Ints
    self_device: Ints
    cpu_total: Ints
    device_total: Ints
    counted: Mask  # a call of its own, within the chosen steps
    outermost: Mask  # adds to its name's total


class Selection:
    """The host time and the device work that the options leave in."""

    def __init__(self, events: Events, scope: Scope) -> None:
        require_timings(events)
        self.events = events
        device = events.device
        self.work: Mask = np.ones(len(device), dtype=bool)
        self.time = Intervals.span(*ALWAYS)
        if scope.device is not None:
            self.work &= device.device == choose_device(events, scope.device)
        if scope.steps is not None:
            steps, chosen = events.steps, choose_steps(events, scope.steps)
            self.work &= flag(chosen, step_of(steps, events.launch_time))
            self.time = Intervals.union(steps.start[chosen], steps.end[chosen])
        if scope.phase is not None:
            passes = _passes(events)
            if not (rows := np.array(PHASES)[passes.prefill.astype(int)] == scope.phase).any():
                raise TorchwhyError(f"The trace has no {scope.phase!r} pass. The phases are prefill and decode.")
            during = Intervals.union(passes.start[rows], passes.end[rows])
            self.work &= during.covers(events.launch_time)
            self.time = self.time.both(during)

    def device_time(self, owner: Ints, size: int) -> Ints:
        return sum_by(owner[self.work], self.events.device.duration[self.work], size)

    def calls(self, spans: Spans, owner: Ints, unowned: str) -> Calls:
        """The spans as calls, with a last row for the device work that none of them owns."""
        length = self.time.overlap(spans.start, spans.end)
        self_cpu = length - sum_by(spans.parent, length, len(spans))
        self_device = self.device_time(np.where(owner == NONE, len(spans), owner), len(spans) + 1)
        parent, self_cpu = np.append(spans.parent, NONE), np.append(self_cpu, 0)
        counted = np.append((length > 0) | self.time.covers(spans.start), self_device[-1] > 0)
        totals = nesting.subtree_sums(parent, self_cpu), nesting.subtree_sums(parent, self_device)
        name = np.append(spans.name, len(spans.names))
        return Calls([*spans.names, unowned], name, parent, self_cpu, self_device, *totals, counted, counted.copy())


def operators(selection: Selection) -> Calls:
    """The rows of PyTorch's `key_averages()` that are on the CPU, by its own rules."""
    events = selection.events
    host = events.host
    calls = selection.calls(host, events.launcher, NO_LAUNCH)
    calls.self_cpu[:-1][~host.finished] = 0
    _fold_steps(calls, host.role)
    # An only child with its parent's name is the same call, passing through the dispatcher again.
    only_child = take(np.bincount(host.parent + 1, minlength=len(host) + 1)[1:], host.parent) == 1
    again = np.append(only_child & (take(host.name, host.parent) == host.name), False)
    calls.counted &= ~again
    calls.outermost &= ~again
    return calls


def dispatch_chains(selection: Selection) -> Calls:
    """Operators, with each kernel as a leaf below its launch."""
    events = selection.events
    calls, work = operators(selection), kernels(selection)
    launch = np.where(events.device.launch == NONE, len(events.host), events.device.launch)
    parent = np.append(calls.parent, launch)
    self_device = np.append(np.zeros_like(calls.self_device), work.self_device)
    return Calls(
        [*calls.names, *work.names],
        np.append(calls.name, work.name + len(calls.names)),
        parent,
        np.append(calls.self_cpu, work.self_cpu),
        self_device,
        np.append(calls.cpu_total, work.cpu_total),
        nesting.subtree_sums(parent, self_device),
        np.append(calls.counted, work.counted),
        np.append(calls.outermost, work.outermost),
    )


def kernels(selection: Selection) -> Calls:
    device, work = selection.events.device, selection.work
    time, nothing = device.duration * work, np.zeros(len(device), dtype=np.int64)
    return Calls(device.names, device.name, nothing + NONE, nothing, time, nothing, time, work, work)


def shapes(selection: Selection) -> Calls:
    host = selection.events.host
    if not host.dims.any():
        raise TorchwhyError(NO_SHAPES)
    calls = operators(selection)
    rows = np.flatnonzero(host.dims)
    columns = calls.name[rows], host.dims[rows], host.dtypes[rows]
    number, example = number_rows(*columns)
    described = cache(lambda dims, dtypes: describe_inputs(host.texts[dims], host.texts[dtypes]))
    calls.name[rows] = len(calls.names) + number
    keys = zip(*(column[example].tolist() for column in columns), strict=True)
    calls.names += [f"{calls.names[name]} {described(dims, dtypes)}".rstrip() for name, dims, dtypes in keys]
    return calls


def annotations(selection: Selection) -> Calls:
    events = selection.events
    host, launch = events.host, events.device.launch
    rows = np.flatnonzero((host.kind == Kind.LABEL) & host.finished)
    if not len(rows):
        raise TorchwhyError("This trace has no labels. Add some with torch.profiler.record_function(name).")
    labels = host.subset(rows)
    thread = take(host.thread, launch)
    owner = labels.enclosing(thread, events.launch_time)
    # The backward pass runs on a thread of its own, under the labels that the main thread has open.
    through_crew = labels.enclosing(take(events.crew, thread), events.launch_time)
    calls = selection.calls(labels, np.where(owner == NONE, through_crew, owner), "(outside any label)")
    _fold_steps(calls, host.role[rows])
    return _recursion_once(calls)


def modules(selection: Selection) -> Calls:
    if not len(selection.events.modules):
        raise TorchwhyError("This trace has no modules. Record with with_stack=True, or with `torchwhy run`.")
    return _by_source(selection, selection.events.modules, "(outside any module)")


def functions(selection: Selection) -> Calls:
    # Built-ins and modules are not source functions: their time goes to the function that calls them.
    frames = selection.events.frames_named(lambda name: "): " in name)
    if not len(frames):
        raise TorchwhyError("This trace has no Python frames. Record with with_stack=True, or with `torchwhy run`.")
    return _by_source(selection, frames, "(outside any function)")


def lines(selection: Selection) -> Calls:
    if (spans := selection.events.lines) is None:
        raise TorchwhyError(
            "A trace does not hold source lines, only where each function is defined. "
            "Use --by function, or record with `torchwhy run`."
        )
    return _by_source(selection, spans, NO_LINE)


def phases(selection: Selection) -> Calls:
    events = selection.events
    passes = _passes(events)
    thread = np.full(len(passes.start), events.main_thread)
    spans = Spans(PHASES, passes.prefill.astype(np.int64), thread, passes.start, passes.end)
    owner = Intervals(passes.start, passes.end).index_at(events.launch_time)
    return selection.calls(spans, owner, "(outside generation)")


def _passes(events: Events) -> Passes:
    if events.passes is None:
        raise TorchwhyError("This trace shows no generation. Record it with record_shapes=True, or `torchwhy run`.")
    return events.passes


VIEWS: dict[str, Callable[[Selection], Calls]] = {
    "operator": operators,
    "kernel": kernels,
    "shape": shapes,
    "annotation": annotations,
    "module": modules,
    "function": functions,
    "line": lines,
    "phase": phases,
}


def _by_source(selection: Selection, spans: Spans, unowned: str) -> Calls:
    """Calls of Python code. Each also gets the backward work of the operators that it ran."""
    events = selection.events
    host, forward = events.host, events.forward
    direct = spans.enclosing(host.thread, host.start)
    origin = take(direct, forward)
    owner = np.where(origin == NONE, direct, origin)
    nodes = np.flatnonzero(nesting.outermost(host.parent, np.asarray(origin != NONE)))
    length = selection.time.overlap(host.start[nodes], host.end[nodes])
    calls = selection.calls(spans, take(owner, events.device.launch), unowned)
    # Time moves from the code that called backward(). What ran inside a node, a recomputation say, stays.
    inner = spans.union(_called_within(spans, host.subset(nodes)))
    length -= np.minimum(inner.overlap(host.start[nodes], host.end[nodes]), length)
    size = len(calls.name)
    calls.self_cpu += sum_by(origin[nodes], length, size) - sum_by(direct[nodes], length, size)
    np.maximum(calls.self_cpu, 0, out=calls.self_cpu)
    calls.cpu_total = nesting.subtree_sums(calls.parent, calls.self_cpu)
    return _recursion_once(calls)


def _called_within(spans: Spans, outer: Spans) -> Mask:
    around = outer.enclosing(spans.thread, spans.start)
    return np.asarray(spans.end <= take(outer.end, around, -FOREVER))


def _fold_steps(calls: Calls, role: Ints) -> None:
    calls.name[:-1][role == Role.STEP] = len(calls.names)
    calls.names.append("ProfilerStep*")


def _recursion_once(calls: Calls) -> Calls:
    """A call inside another of the same name is already in that name's total."""
    count = len(calls.name)
    stop = np.arange(count) + nesting.subtree_sums(calls.parent, np.ones(count, dtype=np.int64))
    order = np.argsort(calls.name, kind="stable")
    offset = calls.name[order] * (count + 1)
    calls.outermost[order[1:]] &= (offset + order)[1:] >= np.maximum.accumulate(offset + stop[order])[:-1]
    return calls

"""Finds the host spans of the steps: marked by the profiler, ended by the optimizer, or repeating."""

from typing import TYPE_CHECKING

import msgspec
import numpy as np

from torchwhy.trace import nesting
from torchwhy.trace.arrays import Ints, Mask, distinct, find, map_names, median
from torchwhy.trace.columns import HostEvents, Steps
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.kinds import Role
from torchwhy.trace.names import MODEL_OPERATOR, SETUP_OPERATOR, STEP_PREFIX

if TYPE_CHECKING:
    from torchwhy.trace.events import Events

MIN_REPEATS = 3
MAX_OPTIMIZERS = 4  # that take turns within one step
MAX_ANCHORS = 12  # repeat counts tried, rarest first
ALIKE_SHARE = 0.6  # of the repeats must run the same operators
COVERED_SHARE = 0.5  # of all operators must lie in the repeats


def find_steps(events: "Events") -> Steps:
    host, windows = events.host, events.windows
    on_main = np.asarray(host.thread == events.main_thread)
    marks = np.flatnonzero(on_main & (host.role == Role.STEP))
    if host.finished[marks].any():
        return _marked(host, marks, windows)
    if events.run is None and (passes := events.passes) and passes.source == "shapes":
        return msgspec.structs.replace(passes.as_steps(np.ones(len(passes.start), dtype=bool)), source="repetition")
    if len(windows.start) == 1:
        first, last = int(windows.start[0]), int(windows.end[0])
        if (bounds := _optimizer_bounds(host, on_main, first)) is not None:
            return between("optimizer", bounds)
        if (bounds := _repeat_bounds(host, on_main, last)) is not None and _is_outer_loop(events, bounds):
            return between("repetition", bounds)
    index = np.arange(len(windows.start))
    return Steps("window", index, windows.start, windows.end, np.ones(len(index), dtype=bool), index)


def _marked(host: HostEvents, marks: Ints, windows: Intervals) -> Steps:
    number = map_names(host.names, host.name[marks], lambda name: int(name.removeprefix(STEP_PREFIX)))
    start = host.start[marks]
    window = np.maximum(np.searchsorted(windows.start, start, side="right") - 1, 0)
    # A label can outlast the recording, or the next label.
    limit = np.minimum(np.append(start[1:], windows.end[-1]), windows.end[window])
    end = np.maximum(np.minimum(host.end[marks], limit), start)
    # Steps that were skipped start a new stretch, as a new file does.
    stretch = np.cumsum(np.append(0, (np.diff(number) != 1) | (np.diff(window) != 0)))
    return Steps("marked", number, start, end, host.finished[marks], stretch)


def between(source: str, bounds: Ints) -> Steps:
    count = len(bounds) - 1
    whole = np.ones(count, dtype=bool)
    return Steps(source, np.arange(count), bounds[:-1], bounds[1:], whole, np.zeros(count, dtype=np.int64))


def _optimizer_bounds(host: HostEvents, on_main: Mask, first: int) -> Ints | None:
    updates = np.flatnonzero(nesting.outermost(host.parent, on_main & host.having(Role.OPTIMIZER)))
    if len(updates) < 2:
        return None
    # Optimizers that take turns show as a cycle in the number of events from one update to the next.
    sizes = np.diff(updates)[1:]
    turns = 1
    for period in range(1, min(MAX_OPTIMIZERS, len(sizes) // 2) + 1):
        if (sizes[period:] == sizes[:-period]).mean() >= 0.9:
            turns = period
            break
    return np.append(first, host.end[updates[turns - 1 :: turns]])


def _repeat_bounds(host: HostEvents, on_main: Mask, last: int) -> Ints | None:
    work = on_main & (host.is_operator | host.having(Role.GRAPH_LAUNCH))
    top = nesting.outermost(host.parent, work)
    labels = on_main & (host.is_user_label | host.having(Role.INPUT, Role.COMPILED_REGION))
    rows = np.flatnonzero(top | nesting.outermost(host.parent, labels | work))
    name = host.name[rows]
    counts = np.bincount(name, minlength=len(host.names))
    is_model = host.named(MODEL_OPERATOR.match)[rows]
    is_setup = host.named(SETUP_OPERATOR.match)[rows]
    for count in distinct(counts[counts >= MIN_REPEATS])[:MAX_ANCHORS].tolist():
        anchors = np.flatnonzero(name == name[np.argmax(counts[name] == count)])
        if (repeats := _repeats(name, anchors, is_model, is_setup)) is not None:
            firsts, stop = repeats
            reach = np.maximum.accumulate(host.end[rows])
            start = host.start[rows[firsts]]
            # Nothing marks the end of the last repeat: give it the usual pause after its operators.
            pause = int(median(np.maximum(start[1:] - reach[firsts[1:] - 1], 0)))
            return np.append(start, min(reach[stop - 1] + pause, last))
    return None


def _is_outer_loop(events: "Events", bounds: Ints) -> bool:
    """Repeats within one call of the model are its layers, and those of a side thread are not the job's."""
    host = events.host
    if (host.is_operator & events.on_main_crew).sum() < COVERED_SHARE * host.is_operator.sum():
        return False
    calls = [host.subset(host.having(Role.COMPILED_REGION)), events.modules]
    return not any(((call.start < bounds[1]) & (call.end > bounds[-2])).any() for call in calls)


def _repeats(name: Ints, anchors: Ints, is_model: Mask, is_setup: Mask) -> tuple[Ints, int] | None:
    """Where the repeats around these anchors begin and where the last stops, if they are a loop."""
    lengths = np.diff(anchors)
    weights = (name.astype(np.int64) + 1) * 2654435761 % 2**31
    content = np.diff(np.append(0, np.cumsum(weights))[anchors])
    example = find(content, content)
    typical = int(np.bincount(example).argmax())
    if (example == typical).sum() < max(2, ALIKE_SHARE * len(lengths)):
        return None
    length = int(lengths[typical])
    body = name[anchors[typical] : anchors[typical] + length]
    # The layers of one forward pass repeat too, but leave the embedding or the stem outside.
    if not set(name[is_model].tolist()) <= set(body.tolist()):
        return None
    if (is_setup[anchors[typical] : anchors[typical] + length]).all():
        return None
    # The anchor need not open the loop's body: step back over what precedes it every time.
    before = name[: anchors[0]][::-1][: length - 1]
    differs = np.flatnonzero(before != body[::-1][: len(before)])
    lead = int(differs[0]) if len(differs) else len(before)
    firsts = anchors - min(lead, int(lengths.min()) - 1)
    stop = min(int(firsts[-1]) + length, len(name))
    return (firsts, stop) if stop - firsts[0] >= COVERED_SHARE * len(name) else None

"""Memory over time: for its plot, and on the timeline's clock."""

import msgspec
import numpy as np

from torchwhy.analysis.heap import Heap
from torchwhy.results.explanation import MemoryCurve
from torchwhy.trace import join
from torchwhy.trace.arrays import Ints, distinct
from torchwhy.trace.columns import Spans
from torchwhy.trace.events import Events

LANE_STRETCHES = 50_000
PLOT_STRETCHES = 300


class Curve(msgspec.Struct, frozen=True):
    """The bytes in use from each time to the next."""

    title: str
    hint: str
    time: Ints
    bytes: Ints
    peak: int


def plotted_curve(heap: Heap) -> MemoryCurve:
    time, held = _thinned(heap.time[heap.first_on_record :], heap.level[heap.first_on_record :], PLOT_STRETCHES)
    reserved = None
    if heap.reserved is not None:
        reserved = _thinned(heap.time[heap.first_on_record :], heap.reserved[heap.first_on_record :], PLOT_STRETCHES)[
            1
        ].tolist()
    return MemoryCurve((time.clip(0) / 1e6).tolist(), held.tolist(), reserved)


def lane_curve(events: Events, heap: Heap | None) -> Curve | None:
    if heap is None:
        return None
    time, level = _thinned(heap.time, heap.level, LANE_STRETCHES)
    title = "CPU memory" if heap.device < 0 else "GPU memory"
    hint = "What tensors hold." if heap.is_whole else "What tensors made during the recording hold."
    if heap.events is not events:
        matches = join.match_steps(events, heap.events) if heap.events.known_steps else []
        held = Spans([], level, np.zeros_like(time), time, np.append(time[1:], heap.events.host_end))
        carried = join.carry_spans(held, matches, np.zeros(1, dtype=np.int64))
        if not len(carried):
            return None
        time, level = _thinned(
            np.append(carried.start, carried.end[-1]), np.append(carried.name, carried.name[-1]), LANE_STRETCHES
        )
        hint += " Measured on other steps and laid over these, so growth does not show here."
    return Curve(title, hint, time, level, int(level.max()))


def _thinned(time: Ints, level: Ints, stretches: int) -> tuple[Ints, Ints]:
    """Each stretch as its highest level, and the level that it leaves behind."""
    if len(time) <= 2 * stretches:
        return time, level
    # Half of the cuts go by time and half by count, so neither a quiet spell nor a burst is blurred.
    by_time = np.searchsorted(time, np.linspace(time[0], time[-1], stretches // 2, endpoint=False))
    first = distinct(np.append(by_time, np.arange(stretches // 2) * len(time) // (stretches // 2)))
    last = np.append(first[1:], len(time)) - 1
    times, levels = (time[first], time[last]), (np.maximum.reduceat(level, first), level[last])
    return np.column_stack(times).ravel(), np.column_stack(levels).ravel()

"""Memory on the timeline's clock."""

import msgspec
import numpy as np

from torchwhy.analysis.heap import Heap
from torchwhy.trace import join
from torchwhy.trace.arrays import Ints
from torchwhy.trace.columns import Spans
from torchwhy.trace.events import Events

MAX_POINTS = 100_000


class Curve(msgspec.Struct, frozen=True):
    """The bytes in use from each time to the next."""

    title: str
    hint: str
    time: Ints
    bytes: Ints
    peak: int


def memory_curve(events: Events, heap: Heap | None) -> Curve | None:
    if heap is None:
        return None
    time, level = _thinned(heap.time, heap.level)
    title = "CPU memory" if heap.device < 0 else "GPU memory"
    hint = "What tensors hold." if heap.is_whole else "What tensors made during the recording hold."
    if heap.events is not events:
        matches = join.match_steps(events, heap.events) if heap.events.known_steps else []
        held = Spans([], level, np.zeros_like(time), time, np.append(time[1:], heap.events.host_end))
        carried = join.carry_spans(held, matches, np.zeros(1, dtype=np.int64))
        if not len(carried):
            return None
        time, level = _thinned(np.append(carried.start, carried.end[-1]), np.append(carried.name, carried.name[-1]))
        hint += " Measured on other steps and laid over these, so growth does not show here."
    return Curve(title, hint, time, level, int(level.max()))


def _thinned(time: Ints, level: Ints) -> tuple[Ints, Ints]:
    first = np.arange(0, len(time), len(time) // MAX_POINTS + 1)
    return time[first], np.maximum.reduceat(level, first)

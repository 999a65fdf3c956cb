import re
from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.heap import Heap
from torchwhy.rules.rule import MemoryRule, MemorySighting
from torchwhy.trace.arrays import NONE, Ints, distinct, median, sum_by, take
from torchwhy.trace.run import Site
from torchwhy.wording import size

MIN_BYTES = 64 << 10  # a step
GROWING_SHARE = 0.6  # of the steps

_KEEPS = re.compile(r"\.(?:append|extend|add|insert|put)\(|\+=|\]\s*=[^=]")
_HARMLESS = re.compile(r"\.item\(\)|\.tolist\(\)|\b(?:float|int|len)\(|\.size\(|\.shape|\+= *\d|\.zero_|^#")


def detect(heap: Heap) -> Iterator[MemorySighting]:
    events = heap.events
    count = int(events.steps.finished.sum())
    # A recorded window lies in a warm job. A trace's first step may make what lasts, such as an optimizer's state.
    first = 0 if events.run else 1
    if events.steps.source == "window" or count - 1 - first < (1 if events.run else 2):
        return
    ends = take(heap.level, np.searchsorted(heap.time, events.steps.end[:count], side="right") - 1, 0)
    kept = (heap.died == heap.count) & (heap.step >= first) & (heap.step < count - 1)
    by_step = sum_by(heap.step[kept], heap.size[kept], count)[first:-1] if heap.has_blocks else np.diff(ends)
    growth = int(median(by_step) if (by_step > 0).all() else by_step.mean())
    if growth < MIN_BYTES or (by_step > 0).mean() < GROWING_SHARE or 2 * _net(heap, ends) < growth:
        return
    origin = heap.main_origin(heap.born[kept])
    keeper = _keeper(heap, origin.site)
    yield MemorySighting(
        bytes=growth,
        per_step=True,
        evidence=f"{size(growth)} from each step is still alive after the later ones: "
        f"{size(1000 * growth)} in 1,000 steps." + (f" It is probably kept by {keeper}" if keeper else ""),
        fix="Keep numbers, not tensors (loss.item()), or keep only the last few; detach() what must stay",
        origin=origin,
        confidence="high" if heap.is_whole else "medium",
    )


def _net(heap: Heap, ends: Ints) -> float:
    """Growth per step, less the older blocks that were freed meanwhile, as in a buffer of fixed length."""
    net = float(ends[-1] - ends[0]) / (len(ends) - 1)
    if heap.device != NONE or not heap.events.censuses:
        return net
    # On a CPU such frees are not on record, but the censuses tell.
    return min(net, (int(heap.level[-1]) - heap.counted_in(heap.events.censuses[0])) / len(ends))


def _keeper(heap: Heap, made: Site | None) -> Site | None:
    """The one line of the step that adds to a collection, where that is not the line that allocates."""
    if heap.events.lines is None or (made and _KEEPS.search(made.source)):
        return None
    sites = filter(None, map(heap.places.site, distinct(heap.events.lines.name).tolist()))
    found = {site for site in sites if _KEEPS.search(site.source) and not _HARMLESS.search(site.source)}
    return found.pop() if len(found) == 1 else None


RULE = MemoryRule(
    name="memory-growth",
    title="Memory grows with every step",
    seen="Tensors that each step allocates are still alive at the end of the recording, and the total keeps rising.",
    why="A list of outputs, or a running sum of losses, holds on to its tensors. One that requires a gradient also "
    "holds all that autograd saved to compute it. The job runs well until memory is full.",
    fix="The line shown allocates the memory; look for where its result is stored. Store loss.item() and not the "
    "loss, detach() what must be kept, move it to the CPU or to disk, or keep a bounded number.",
    ignore="When you collect results on purpose and they fit, or a buffer is still filling up to its limit.",
    detect=detect,
)

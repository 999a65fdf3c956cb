import re
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from torchwhy.analysis.heap import Heap, Origin
from torchwhy.rules.rule import MemoryRule, MemorySighting
from torchwhy.trace.arrays import NONE, Ints, distinct, median, sum_by, take
from torchwhy.trace.kinds import Role
from torchwhy.trace.memory import Use
from torchwhy.trace.run import Site
from torchwhy.wording import size

MIN_BYTES = 64 << 10  # a step
GROWING_SHARE = 0.6  # of the steps
MIN_JOINS = 3
PILED_SHARE = 0.4
MIN_LONG_BYTES, MIN_LONG_SHARE = 32 << 20, 0.4  # of the peak

_JOINS = {f"aten::{name}" for name in ("cat", "concat", "concatenate", "vstack", "hstack")}
_KEEPS = re.compile(r"\.(?:append|extend|add|insert|put)\(|\+=|\]\s*=[^=]")
_HARMLESS = re.compile(r"\.item\(\)|\.tolist\(\)|\b(?:float|int|len)\(|\.size\(|\.shape|\+= *\d|\.zero_|^#")


def detect(heap: Heap) -> Iterator[MemorySighting]:
    yield from islice(chain(_in_each_step(heap), _since_the_first_steps(heap)), 1)


def _since_the_first_steps(heap: Heap) -> Iterator[MemorySighting]:
    """A leak in something rarer than a step, such as validation, shows only between the run's two detail windows."""
    events, first = heap.events, heap.events.first_census
    if first is None or not events.censuses or events.passes:
        return
    steps, before = first
    grown = heap.counted_in(events.censuses[-1], Use.OTHER) - heap.counted_in(before, Use.OTHER)
    if grown >= max(MIN_LONG_BYTES, MIN_LONG_SHARE * heap.peak_bytes):
        yield MemorySighting(
            bytes=grown // steps,
            per_step=True,
            evidence=f"Tensors other than the model's grew by {size(grown)} in {steps:,} steps, though not in the two "
            "whose lines were logged. A cache that is still filling looks the same.",
            fix="Look at what runs between steps: validation needs torch.no_grad(), and sums need loss.item()",
            origin=Origin(),
            confidence="low",
        )


def _in_each_step(heap: Heap) -> Iterator[MemorySighting]:
    events, steps = heap.events, heap.events.steps
    rows = np.flatnonzero(steps.finished & (steps.window == steps.window[-1]))
    # The job's first step may make what lasts, such as an optimizer's state.
    is_warm = events.run is not None or (steps.source == "marked" and steps.number[rows[:1]].sum() > 1)
    if steps.source == "window" or len(rows) < (2 if events.run else 3 if is_warm else 4):
        return
    ends = np.searchsorted(heap.time, steps.end[rows], side="right") - 1
    first, last = rows[0] + (not is_warm), rows[-1]
    rises = np.diff(take(heap.level, ends, 0))
    net = _net(heap, float(rises.mean()), len(rows))
    kept = (heap.died == heap.count) & (heap.step >= first) & (heap.step < last)
    by_step = sum_by(heap.step[kept], heap.size[kept], last)[first:] if heap.has_blocks else rises
    growth = int(median(by_step) if (by_step > 0).all() else by_step.mean())
    if growth >= MIN_BYTES and (by_step > 0).mean() >= GROWING_SHARE and 2 * net >= growth:
        if _is_emptied_now_and_then(heap, growth):
            return
        origin = heap.main_origin(heap.born[kept])
        keeper = _keeper(heap, origin.site)
        evidence = f"{size(growth)} from each step is still alive after the later ones: {size(1000 * growth)} in 1,000 "
        yield MemorySighting(
            bytes=growth,
            per_step=True,
            evidence=evidence + "steps." + (f" It is probably kept by {keeper}" if keeper else ""),
            fix=_fix(heap),
            origin=origin,
            confidence="high" if heap.is_whole and (events.first_census or not events.run) else "medium",
        )
    elif net >= MIN_BYTES and not events.passes:  # A KV cache grows by design.
        yield from _joined(heap, ends, net)


def _fix(heap: Heap) -> str:
    host = heap.events.host
    if not heap.events.has_timings or host.having(Role.BACKWARD).any():
        return "Keep numbers, not tensors (loss.item()), or keep only the last few; detach() what must stay"
    if len(distinct(host.sequence)) > len(heap.events.steps) + 1:  # The number stands still while no node is made.
        return "Run this under torch.no_grad(), or keep numbers (loss.item()): each result holds autograd's graph"
    return "Keep only the last few results, or only the part of each that you need, or write them to disk"


def _is_emptied_now_and_then(heap: Heap, growth: int) -> bool:
    """The censuses see this growth, and far less of it has piled up since the first steps than it would have."""
    censuses, first = heap.events.censuses, heap.events.first_census
    if first is None or not censuses:
        return False
    before, after, at_first = (heap.counted_in(each, Use.OTHER) for each in (*censuses, first[1]))
    return after - before >= growth and after - at_first < PILED_SHARE * growth * first[0]


def _net(heap: Heap, rise: float, steps: int) -> float:
    """Growth per step, less the older blocks that were freed meanwhile, as in a buffer of fixed length."""
    if heap.device != NONE or not heap.events.censuses:
        return rise
    # On a CPU such frees are not on record, but the censuses tell.
    return min(rise, (int(heap.level[-1]) - heap.counted_in(heap.events.censuses[0])) / steps)


def _joined(heap: Heap, ends: Ints, net: float) -> Iterator[MemorySighting]:
    """One tensor that torch.cat replaces in every step by a slightly larger one."""
    lasting = np.flatnonzero((np.searchsorted(ends, heap.died) > np.searchsorted(ends, heap.born)) & (heap.size > net))
    origins, which = heap.origins(heap.born[lasting])
    joined = lasting[np.array([origin.operator in _JOINS for origin in origins], dtype=bool)[which]]
    sizes = sum_by(np.searchsorted(ends, heap.born[joined]), heap.size[joined], len(ends))
    if (np.abs(np.diff(sizes) - net) <= net / 4).mean() >= GROWING_SHARE and sizes[-1] >= MIN_JOINS * net:
        yield MemorySighting(
            bytes=round(net),
            per_step=True,
            evidence=f"Each step copies a tensor, now of {size(sizes[-1])}, to add {size(net)} to it. "
            "The steps get slower as it grows.",
            fix="Append the pieces to a list and join them once at the end, or keep only what you need of each",
            origin=heap.main_origin(heap.born[joined]),
        )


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

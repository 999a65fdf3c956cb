from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.heap import Heap
from torchwhy.rules.rule import MemoryRule, MemorySighting
from torchwhy.trace.arrays import NONE, Ints, distinct, match_names
from torchwhy.trace.kinds import Role
from torchwhy.wording import counted, size


def detect(heap: Heap) -> Iterator[MemorySighting]:
    stacks = heap.events.stacks
    retried = np.flatnonzero(np.isin(heap.rows, stacks.retried)) if stacks else _in_trace(heap)
    if len(retried):
        largest = int(heap.change[retried].max())
        yield MemorySighting(
            bytes=largest,
            evidence=f"{counted(len(retried), 'allocation')} of up to {size(largest)} fitted only once the cache "
            "had been emptied, which stops the GPU.",
            fix="Lower the peak, as with a smaller batch, or set PYTORCH_ALLOC_CONF=expandable_segments:True",
            origin=heap.main_origin(retried),
            confidence="high",
        )


def _in_trace(heap: Heap) -> Ints:
    """An operator gave memory back to the driver, and then got its block with less newly reserved than that."""
    host = heap.events.host
    frees = np.flatnonzero(host.having(Role.ALLOCATION) & (host.parent != NONE))
    frees = frees[match_names(host.names, host.name[frees], lambda name: name.endswith(("Free", "Unmap")))]
    following = np.searchsorted(heap.time, host.start[frees])
    inside = (following > 0) & (np.append(heap.time, 2**62)[following] <= host.end[host.parent[frees]])
    following = distinct(following[inside & host.is_operator[host.parent[frees]]])
    if heap.reserved is None:
        return following[:0]
    grew = heap.reserved[following] - heap.reserved[following - 1]
    return np.compress((heap.change[following] > 0) & (grew != 0) & (grew < heap.change[following]), following)


RULE = MemoryRule(
    name="allocator-retries",
    title="Memory is so nearly full that allocations are tried twice",
    seen="An operator's allocation gave cached segments back to the driver before it succeeded.",
    why="When the driver has no memory left, PyTorch empties its cache and asks again. That waits for the GPU, and "
    "the cache must then be filled again. A slightly larger batch would fail.",
    fix="Lower the peak with a smaller batch or with activation checkpointing, or set "
    "PYTORCH_ALLOC_CONF=expandable_segments:True.",
    ignore="When it happens only in the first steps.",
    detect=detect,
)

from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.heap import Heap
from torchwhy.rules.rule import MemoryRule, MemorySighting
from torchwhy.wording import size

MIN_BYTES = 256 << 20
MIN_SHARE = 0.25  # of what is reserved

_FIX = "Set PYTORCH_ALLOC_CONF=expandable_segments:True (PYTORCH_CUDA_ALLOC_CONF before torch 2.9)"


def detect(heap: Heap) -> Iterator[MemorySighting]:
    if heap.reserved is None:
        return
    reserved, stacks = int(heap.reserved.max()), heap.events.stacks
    least, unused = max(MIN_BYTES, MIN_SHARE * reserved), reserved - heap.peak_bytes
    # A large cache alone shows nothing: it may be left from an earlier peak. It must have failed a request.
    cached = (heap.reserved - heap.level)[:-1]
    missed = np.flatnonzero((np.diff(heap.reserved) > 0) & (cached >= np.maximum(heap.change[1:], least))) + 1
    stranded, pinned_by = stacks.stranded.get(heap.device, (0, 0)) if stacks else (0, 0)
    if unused >= least and len(missed):
        last = missed[-1]
        evidence = f"The cache grew for a request of {size(heap.change[last])} although {size(cached[last - 1])} "
        evidence += f"of it was free. It reaches {size(reserved)}, for a peak of {size(heap.peak_bytes)}."
        yield MemorySighting(bytes=unused, evidence=evidence, fix=_FIX, origin=heap.main_origin(missed))
    elif min(stranded, unused) >= least:
        yield MemorySighting(
            bytes=min(stranded, unused),
            evidence=f"{size(stranded)} is free, but cannot be given back: it shares segments with live tensors.",
            fix=_FIX,
            origin=heap.main_origin(np.flatnonzero(heap.address == pinned_by)[-1:]),
            confidence="low",
        )


RULE = MemoryRule(
    name="memory-fragmentation",
    title="Free memory is in pieces too small to use",
    seen="The allocator reserved more memory while a quarter of what it had was free, or a snapshot shows as much "
    "stranded between live tensors.",
    why="A tensor needs one contiguous block. With shapes that vary, the cache fills with blocks of the wrong "
    "sizes, and the job can run out of memory with much of it free.",
    fix=f"{_FIX}. Padding to a few fixed shapes, or running the largest batch first, helps as well.",
    ignore="When the device has room to spare. Each stream and CUDA graph has a cache of its own, which looks alike.",
    detect=detect,
)

from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.heap import Heap
from torchwhy.rules.rule import MemoryRule, MemorySighting
from torchwhy.wording import counted, size

MIN_BYTES = 32 << 20
MIN_SHARE = 0.2  # of the peak

_COPIES = {f"aten::{name}" for name in ("clone", "contiguous", "reshape", "flatten", "repeat", "repeat_interleave")}


def detect(heap: Heap) -> Iterator[MemorySighting]:
    # What earlier steps have left behind is growth.
    blocks = np.flatnonzero(heap.at_peak & (heap.step == heap.peak_step))
    if heap.size[blocks].sum() < MIN_BYTES:
        return
    origins, which = heap.origins(heap.born[blocks])
    copies = blocks[np.array([origin.operator in _COPIES for origin in origins])[which]]
    if (held := int(heap.size[copies].sum())) < max(MIN_BYTES, MIN_SHARE * heap.peak_bytes):
        return
    saved = heap.peak_bytes - int(
        (heap.level - heap.sum_alive(heap.mask(copies))).max(where=heap.in_peak_step, initial=0)
    )
    if saved >= MIN_BYTES:
        origin = heap.main_origin(heap.born[copies])
        yield MemorySighting(
            bytes=saved,
            evidence=f"At the peak, {size(held)} is in {counted(len(copies), 'copy', 'copies')}, "
            f"led by {origin.operator}.",
            fix="expand() in place of repeat()"
            if "repeat" in str(origin.operator)
            else "Use the tensor itself or a view of it, or free the original",
            origin=origin,
            confidence="low",
        )


RULE = MemoryRule(
    name="memory-copies",
    title="Copies of tensors take much of the peak",
    seen="A fifth or more of the peak was allocated by clone, contiguous, repeat, or a reshape that had to copy.",
    why="A copy takes as much memory as its original, and a view takes none.",
    fix="Drop clone() and contiguous() where nothing writes to the tensor or needs the layout. Broadcast, or use "
    "expand(), in place of repeat().",
    ignore="When the copy is changed in place afterwards, or a kernel needs that layout.",
    detect=detect,
)

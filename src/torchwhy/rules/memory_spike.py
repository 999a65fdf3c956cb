import re
from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.heap import Heap
from torchwhy.rules.rule import MemoryRule, MemorySighting
from torchwhy.wording import size

MIN_BYTES = 32 << 20
MIN_SHARE = 0.25  # of the peak
BRIEF_SHARE, BRIEF_EVENTS = 0.1, 12  # lifetimes are in memory events, since large tensors are slow to fill
OUTLIER_RATIO = 4
MAX_PRESENCE = 0.35

_LAYER = re.compile(r"aten::(?:linear|addmm|conv)")


def detect(heap: Heap) -> Iterator[MemorySighting]:
    limit = max(BRIEF_EVENTS, BRIEF_SHARE * heap.count / len(heap.events.steps))
    brief = (heap.died - heap.born <= limit) & (heap.died < heap.count)
    at_peak = np.flatnonzero(brief & heap.at_peak)
    if heap.size[at_peak].sum() < max(MIN_BYTES, MIN_SHARE * heap.peak_bytes):
        return
    large = np.flatnonzero(brief & (heap.size > heap.size[at_peak].max() // OUTLIER_RATIO))
    origins, which = heap.origins(heap.born[large])
    # One statement often takes several operators, and a few statements in a row can make one spike.
    lines = {origins[n].site or origins[n] for n in set(which[heap.at_peak[large]].tolist())}
    if any((origin.site or origin) not in lines for origin in origins):
        return
    # Several layers with outputs as large are the model's ordinary activations.
    from_layer = np.array([bool(_LAYER.match(origin.operator or "")) for origin in origins])[which]
    if (from_layer & (heap.step[large] == heap.peak_step)).sum() > 1:
        return
    spike = heap.sum_alive(heap.mask(large))
    rest = int((heap.level - spike).max())
    saved = heap.peak_bytes - rest
    if saved >= max(MIN_BYTES, MIN_SHARE * heap.peak_bytes) and (spike > 0).mean() <= MAX_PRESENCE:
        yield MemorySighting(
            bytes=saved,
            evidence=f"It is freed again almost at once. Without it the peak would be {size(rest)}, "
            f"not {size(heap.peak_bytes)}.",
            fix="Compute this in chunks, in place, or with a fused operator",
            origin=heap.main_origin(heap.born[large[heap.at_peak[large]]]),
        )


RULE = MemoryRule(
    name="memory-spike",
    title="A short spike sets the peak of memory",
    seen="A quarter or more of the peak is in short-lived tensors, far larger than any others of the step.",
    why="The peak decides whether the job fits, however briefly it lasts. Broadcasts, pairwise distances, attention "
    "scores and the logits of a large vocabulary all make such tensors.",
    fix="Split the operation into chunks, work in place, or use a fused form such as torch.cdist, "
    "scaled_dot_product_attention or torch.compile.",
    ignore="When the job fits, and you do not want a larger batch.",
    detect=detect,
)

"""What each block of memory is for, told by when it was allocated and how long it lived."""

import numpy as np

from torchwhy.analysis.causes import Phase
from torchwhy.analysis.heap import Heap
from torchwhy.analysis.timeline import Timeline
from torchwhy.trace.arrays import ALWAYS, FOREVER, NONE, Ints, take
from torchwhy.trace.kinds import Role
from torchwhy.trace.memory import Use


def use_of(heap: Heap, blocks: Ints) -> Ints:
    host = heap.events.host
    born, died = heap.time[heap.born[blocks]], np.append(heap.time, FOREVER)[heap.died[blocks]]
    phases = heap.phases or Timeline.paint(Phase.FORWARD, [])
    phase = phases.at(born)

    def next_start(wanted: Phase) -> Ints:
        starts = phases.where(wanted, *ALWAYS).start
        return np.append(starts, FOREVER - 1)[np.searchsorted(starts, born)]

    use = np.full(len(blocks), Use.TEMPORARIES)
    use[(phase == Phase.DATA) | (heap.step[blocks] != heap.peak_step)] = Use.OTHER
    this_step = use == Use.TEMPORARIES
    if host.having(Role.BACKWARD).any():
        use[this_step & (phase == Phase.FORWARD) & (died > next_start(Phase.BACKWARD))] = Use.ACTIVATIONS
        use[this_step & (phase == Phase.OTHER) & (died > next_start(Phase.BACKWARD))] = Use.OTHER
        use[(phase == Phase.BACKWARD) & (died > next_start(Phase.OPTIMIZER))] = Use.GRADIENTS
    else:
        # Without a backward pass, an activation is whatever outlives the operator that made it.
        outlives = died > take(host.end, heap.caller(heap.born[blocks]), -FOREVER)
        use[this_step & outlives] = Use.ACTIVATIONS
    stated = heap.stated_use(blocks)
    return np.where((stated != NONE) & (stated <= Use.OPTIMIZER_STATE), stated, use)


def older_uses(heap: Heap) -> Ints:
    """Bytes by use of what is alive at the peak and was allocated before the window."""
    total = heap.older_at_peak
    known = np.zeros(len(Use), dtype=np.int64)
    if heap.events.censuses:
        known[: Use.ACTIVATIONS] = heap.older[: Use.ACTIVATIONS]
    if known.sum() > total:  # Some of it is not this allocator's, as with a CUDA graph's or a mapped file's memory.
        known[:] = 0
    known[Use.OTHER] = total - known.sum()
    return known

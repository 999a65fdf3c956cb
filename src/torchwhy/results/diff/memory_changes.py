"""The change in peak memory between two sides, and in what holds it."""

from torchwhy.results.diff.comparison import MemoryChange, MemoryPart
from torchwhy.results.diff.sides import summed
from torchwhy.results.explain import Examined
from torchwhy.results.explanation import Holder
from torchwhy.results.memory import holders_of
from torchwhy.results.places import line_name
from torchwhy.wording import NO_LINE

OLDER = "(tensors older than the recording)"


def memory_change(a: Examined, b: Examined) -> MemoryChange | None:
    """None unless both peaks measure the same thing."""
    ours, theirs = a.explanation.memory, b.explanation.memory
    if not (ours and theirs and a.heap and b.heap):
        return None
    if ours.basis != theirs.basis or (ours.device is None) != (theirs.device is None):
        return None
    # Lines go by their text, since an edit moves them. B's, which come last, give the name.
    holders = holders_of(a.heap), holders_of(b.heap)
    names = {_key(holder): _name(holder) for side in holders for holder in side}
    before, after = (summed((names[_key(holder)], holder.bytes) for holder in side) for side in holders)
    for side, memory in ((before, ours), (after, theirs)):
        side[OLDER] = memory.peak_bytes - sum(side.values())
    sizes = ((name, round(before.get(name, 0)), round(after.get(name, 0))) for name in {**before, **after})
    parts = [MemoryPart(name, old, new, new - old) for name, old, new in sizes if old or new]
    return MemoryChange(
        on_device=ours.device is not None,
        basis=ours.basis,
        a_bytes=ours.peak_bytes,
        b_bytes=theirs.peak_bytes,
        change_bytes=theirs.peak_bytes - ours.peak_bytes,
        by_holder=sorted(parts, key=lambda part: -abs(part.change_bytes)),
    )


def _key(holder: Holder) -> str:
    return (holder.where and holder.where.source) or _name(holder)


def _name(holder: Holder) -> str:
    return line_name(holder.where) if holder.where else holder.operator or NO_LINE

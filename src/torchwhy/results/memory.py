"""The memory part of an explanation: the peak, what holds it, and the findings."""

from typing import Any, cast

import numpy as np

from torchwhy.analysis.causes import Phase
from torchwhy.analysis.heap import Heap
from torchwhy.analysis.uses import older_uses, use_of
from torchwhy.results import explanation as answer
from torchwhy.results.places import where_of
from torchwhy.rules.catalogue import MEMORY_RULES
from torchwhy.trace.arrays import NONE, Ints, distinct, groups, sum_by
from torchwhy.trace.events import Events
from torchwhy.trace.memory import Use
from torchwhy.wording import size

MAX_HOLDERS = 10
POINTS = 60


def memory_of(heap: Heap) -> answer.Memory:
    events, phases = heap.events, heap.phases
    uses = None
    if events.censuses:
        blocks = np.flatnonzero(heap.at_peak)
        uses = older_uses(heap) + sum_by(use_of(heap, blocks), heap.size[blocks], len(Use))
    has_step = heap.peak_step != NONE and events.steps.source != "window"
    return answer.Memory(
        device=None if heap.device == NONE else heap.device,
        basis="all" if heap.is_whole else "recorded",
        peak_bytes=heap.peak_bytes,
        reserved_bytes=None if heap.reserved is None else int(heap.reserved.max()),
        peak_step=int(events.steps.number[heap.peak_step]) if has_step else None,
        peak_phase=cast(Any, Phase(phases.at(heap.time[[heap.peak]])[0]).key) if phases else None,
        uses_bytes={} if uses is None else {cast(Any, use.key): int(uses[use]) for use in Use if uses[use]},
        holders=holders_of(heap)[:MAX_HOLDERS],
        older_bytes=heap.older_at_peak if heap.has_blocks else 0,
        over_time=over_time(heap, POINTS),
    )


def holders_of(heap: Heap) -> list[answer.Holder]:
    """What is alive at the peak and was allocated on record, the largest first."""
    blocks = np.flatnonzero(heap.at_peak)
    origins, which = heap.origins(heap.born[blocks])
    known = bool(heap.events.censuses)
    use = use_of(heap, blocks) if known else which * 0
    holders = []
    for key, same in groups(which * len(Use) + use):
        origin, kind = origins[key // len(Use)], cast(Any, Use(key % len(Use)).key) if known else None
        held = int(heap.size[blocks[same]].sum())
        holders.append(answer.Holder(held, len(same), where_of(origin.site), origin.module, origin.operator, kind))
    return sorted(holders, key=lambda holder: -holder.bytes)


def over_time(heap: Heap, points: int) -> answer.MemoryCurve:
    """The most in each of so many equal stretches. A snapshot goes by its events, since it may have no clock."""
    rows = slice(heap.first_on_record, None)
    time = heap.time[rows].clip(min=0) if heap.events.stacks else heap.time[rows]
    position = time - time[0] if heap.events.has_timings else np.arange(len(time))
    edges = distinct(np.arange(points) * (int(position[-1]) + 1) // points)
    stretch = np.searchsorted(edges, position, side="right") - 1
    before = np.searchsorted(position, edges, side="right") - 1  # the event whose level each stretch begins with

    def most(levels: Ints) -> list[int]:
        highest = levels[rows][before]
        np.maximum.at(highest, stretch, levels[rows])
        return [*highest.tolist()]

    ms = (edges if heap.events.has_timings else time[before] - time[0]) / 1e6
    return answer.MemoryCurve(ms.tolist(), most(heap.level), None if heap.reserved is None else most(heap.reserved))


def memory_findings(heap: Heap) -> list[answer.Finding]:
    return [
        answer.Finding(
            rule=rule.name,
            cause="memory",
            title=rule.title,
            gain_ms=None,
            gain_range_ms=None,
            confidence=seen.confidence,
            where=where_of(seen.origin.site),
            module=seen.origin.module,
            evidence=seen.evidence,
            fix=seen.fix,
            assumption="it costs memory, and not time",
            bytes=seen.bytes,
            bytes_per_step=seen.per_step,
        )
        for rule in MEMORY_RULES.values()
        for seen in rule.detect(heap)
    ]


def failure_of(events: Events) -> answer.OutOfMemory | None:
    if (failure := events.failure) is None:
        return None
    uses: dict[Any, int] = {use.key: failure.uses[use.key] for use in Use if failure.uses.get(use.key)}
    if uses and (unseen := (failure.allocated_bytes or 0) - sum(uses.values())) > 0:
        uses["other"] = uses.get("other", 0) + unseen
    return answer.OutOfMemory(
        device=failure.device,
        where=where_of(failure.site),
        requested_bytes=failure.requested_bytes,
        allocated_bytes=failure.allocated_bytes or sum(uses.values()),
        reserved_bytes=failure.reserved_bytes,
        free_bytes=failure.free_bytes,
        uses_bytes=uses,
        variables=failure.variables,
    )


def memory_sentence(memory: answer.Memory) -> str:
    what = "Memory" if memory.basis == "all" else "Memory allocated while recording"
    on = "the CPU" if memory.device is None else f"GPU {memory.device}"
    when = "" if memory.peak_step is None else f" in step {memory.peak_step}"
    phase = {"data": "loading data", "optimizer": "the optimizer's update"}.get(memory.peak_phase or "")
    phase = phase or (f"the {memory.peak_phase} pass" if memory.peak_phase in ("forward", "backward") else None)
    reserved = f", with {size(memory.reserved_bytes)} reserved" if memory.reserved_bytes else ""
    return f"{what} peaks at {size(memory.peak_bytes)} on {on}{when}{f', during {phase}' if phase else ''}{reserved}."

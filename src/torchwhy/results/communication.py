"""The communication part of an explanation: each sort of collective, its waiting and its transfer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.collectives import Collectives, collectives_of
from torchwhy.analysis.ranks.matching import Matched
from torchwhy.results import explanation as answer
from torchwhy.results.measure import NS_PER_MS, Measured
from torchwhy.trace.arrays import Floats, Mask, distinct, flag, groups
from torchwhy.trace.events import Events
from torchwhy.trace.intervals import Intervals


def communication_of(events: Events, measured: Measured) -> answer.Communication | None:
    """As one rank sees it, which cannot tell waiting from transfer."""
    account = measured.account
    found = collectives_of(events, account.device)
    found = found.only(flag(account.counted, found.step))
    if not len(found):
        return None
    steps, running = int(account.counted.sum()), Intervals.union(found.start, found.end).total
    exposed = int(account.by_step[account.counted, Cause.COMMUNICATION].sum())
    rows = [_row(found.only(calls), kind, ranks, steps) for (kind, ranks), calls in _by_kind(found, events.world_size)]
    hidden = max(1 - exposed / max(running, 1), 0)
    return answer.Communication(running / steps / NS_PER_MS, hidden, None, sorted(rows, key=lambda row: -row.ms))


def with_waiting(
    own: answer.Communication, matched: Sequence[Matched], member: int, world: int
) -> answer.Communication:
    """Splits one member's time as the calls that were matched show: the shortest of each was all transfer."""
    times: dict[tuple[str, int], Floats] = defaultdict(lambda: np.zeros(2))
    for group in (group for group in matched if member in group.members):
        duration = group.duration
        for key, calls in _by_kind(group.calls, world):
            times[key] += duration[group.members == member][0, calls].sum(), duration[:, calls].min(axis=0).sum()
    rows = [_split(row, *times[row.kind, row.group_size]) for row in own.collectives]
    split_ms = sum(row.ms for row in rows if row.waiting_ms is not None)
    share = sum(row.waiting_ms or 0 for row in rows) / split_ms if split_ms else None
    return msgspec.structs.replace(own, waiting_share=share, collectives=rows)


def _by_kind(calls: Collectives, world_size: int) -> Iterator[tuple[tuple[str, int], Mask]]:
    keys = [(sort.kind, sort.group_size or world_size) for sort in calls.sorts]
    for key in dict.fromkeys(keys[code] for code in distinct(calls.sort).tolist()):
        yield key, np.array([each == key for each in keys])[calls.sort]


def _row(calls: Collectives, kind: str, ranks: int, steps: int) -> answer.CollectiveKind:
    sorts = [(calls.sorts[code], len(same)) for code, same in groups(calls.sort)]
    ns, sized = Intervals.union(calls.start, calls.end).total, all(sort.bytes for sort, _ in sorts)
    on_bus = sum((sort.bus_bytes(ranks) or 0) * count for sort, count in sorts)
    return answer.CollectiveKind(
        kind=kind,
        group_size=ranks,
        calls=len(calls) / steps,
        bytes=sum((sort.bytes or 0) * count for sort, count in sorts) // steps if sized else None,
        ms=ns / steps / NS_PER_MS,
        waiting_ms=None,
        transfer_ms=None,
        bus_gb_per_s=on_bus / ns if sized and on_bus and ns else None,
    )


def _split(row: answer.CollectiveKind, whole_ns: float, transfer_ns: float) -> answer.CollectiveKind:
    if not transfer_ns:
        return row
    share = float(transfer_ns / whole_ns)
    rate = row.bus_gb_per_s and row.bus_gb_per_s / share
    return msgspec.structs.replace(row, waiting_ms=row.ms * (1 - share), transfer_ms=row.ms * share, bus_gb_per_s=rate)

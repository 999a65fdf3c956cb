"""Which rank the others wait for, what that costs, and what it does that they do not."""

import math
from collections import defaultdict
from collections.abc import Sequence
from heapq import nsmallest

import msgspec
import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.ranks.matching import Matched
from torchwhy.analysis.ranks.summary import RankSummary
from torchwhy.trace.arrays import Floats, Ints, groups, median
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.run import Site

MIN_COST_SHARE = 0.05  # of the step
MAX_CHANCE = 0.05
DOMINANT_SHARE = 0.9  # of all lateness, for a rank that is late only now and then
RIVAL_RATIO = 3  # ranks that only jitter take turns to be last
EXPLAINED_SHARE = 0.5  # of its cost

Leads = dict[int, dict[int, int]]  # nanoseconds, by position among the ranks and by step

_OWN_CAUSES = [Cause.COMPUTE, Cause.OVERHEAD, Cause.INPUT, Cause.HOST, Cause.TRANSFER, Cause.STARTUP]


class Straggler(msgspec.Struct, frozen=True):
    position: int  # among the summaries
    cost_ms: float  # per step: its lead over the next-latest rank, where no compute hides the wait
    last_at: int
    calls: int
    late_steps: int
    steps: int
    by_chance: float  # that some rank would be the latest this often
    late_from_the_start: bool
    cause: Cause | None
    extra_ms: float  # of that cause, beyond the other ranks'
    site: Site | None


def find_straggler(
    ranks: Sequence[RankSummary], matched: Sequence[Matched], offsets: Sequence[int | None]
) -> Straggler | None:
    if not matched:
        return None
    late = _latest(_by_call(ranks, matched))
    # Those that it holds up are late in their other groups in turn, so only its own groups can tell.
    found = _judge(ranks, matched, _by_call(ranks, [group for group in matched if late in group.members]), offsets)
    if found is None and (leads := _by_step(ranks)):
        # A wait in a broadcast can make another rank as late for the next call. The one that never waits still shows.
        found = _judge(ranks, matched, leads, offsets)
        return found if found and found.cause is not None else None
    return found


def _judge(
    ranks: Sequence[RankSummary], matched: Sequence[Matched], leads: Leads, offsets: Sequence[int | None]
) -> Straggler | None:
    late, totals = _latest(leads), {position: sum(own.values()) for position, own in leads.items()}
    own_groups = [group for group in matched if late in group.members]
    if not own_groups:
        return None
    rank, others = ranks[late], [each for each in ranks if each is not ranks[late] and len(each.collectives)]
    steps, profiled_ms = len({step for own in leads.values() for step in own}), float(rank.step_ms[rank.counted].mean())
    # The profiler can stretch the steps, and the gain is of the reported one.
    lead_ms = totals[late] / steps / 1e6 * min(rank.ledger_ms.sum() / max(profiled_ms, 1e-9), 1)
    exposed = min(each.ledger_ms[Cause.COMMUNICATION] for each in others) - rank.ledger_ms[Cause.COMMUNICATION]
    cost = float(min(lead_ms, exposed))
    rival = max((total for position, total in totals.items() if position != late), default=0)
    if totals[late] <= RIVAL_RATIO * rival or cost <= MIN_COST_SHARE * rank.ledger_ms.sum():
        return None

    least = MIN_COST_SHARE * profiled_ms * 1e6 / 2
    late_steps = sum(
        ns >= max(least, *(own.get(step, 0) for own in leads.values())) for step, ns in leads[late].items()
    )
    by_chance = _chance(late_steps, steps, len({member for group in own_groups for member in group.members.tolist()}))
    # In one step, the wait may come from before the recording, and any difference in it may be chance.
    cause, extra, site = _reason(rank, others, cost) if steps > 1 else (None, 0.0, None)
    usually = late_steps == steps or (2 * late_steps > steps and by_chance < MAX_CHANCE)
    # A few stalls with no cause of their own are the machine's.
    dominates = late_steps > 1 and totals[late] >= DOMINANT_SHARE * sum(totals.values()) and cause is not None
    if not (usually or dominates):
        return None
    return Straggler(
        position=late,
        cost_ms=cost,
        last_at=sum(int((group.members[group.duration.argmin(axis=0)] == late).sum()) for group in own_groups),
        calls=sum(len(group.calls) for group in own_groups),
        late_steps=late_steps,
        steps=steps,
        by_chance=by_chance,
        late_from_the_start=steps == 1 and _began_last(late, offsets, cost),
        cause=cause,
        extra_ms=extra,
        site=site,
    )


def _chance(times: int, steps: int, ranks: int) -> float:
    """That one of so many equal ranks is the latest at least this often."""
    ways = sum(math.comb(steps, count) * (ranks - 1) ** (steps - count) for count in range(times, steps + 1))
    return float(min(ranks * ways / ranks**steps, 1))


def _latest(leads: Leads) -> int:
    return max(sorted(leads), key=lambda position: sum(leads[position].values()))


def _by_call(ranks: Sequence[RankSummary], matched: Sequence[Matched]) -> Leads:
    """How long all others had been waiting in each collective when the last rank came."""
    waits: dict[int, list[tuple[Ints, Ints, Ints]]] = defaultdict(list)
    for group in matched:
        duration = group.duration
        shortest = np.partition(duration, 1, axis=0)
        step = ranks[group.members[0]].step_numbers[group.calls.step]
        for row, columns in groups(duration.argmin(axis=0)):
            came = group.start[row, columns]
            waits[int(group.members[row])].append((step[columns], came - (shortest[1] - shortest[0])[columns], came))
    leads = {}
    for position, parts in waits.items():
        step, since, came = map(np.concatenate, zip(*parts, strict=True))
        # Collectives can wait side by side, for the same lateness.
        leads[position] = {number: Intervals.union(since[rows], came[rows]).total for number, rows in groups(step)}
    return leads


def _by_step(ranks: Sequence[RankSummary]) -> Leads:
    """How much less than any other the rank that waited least in each step did."""
    waited: dict[int, list[tuple[float, int]]] = defaultdict(list)
    for position, rank in enumerate(ranks):
        if rank.numbered and len(rank.collectives):
            steps = zip(
                rank.step_numbers[rank.counted].tolist(), rank.communication_ms[rank.counted].tolist(), strict=True
            )
            for step, ms in steps:
                waited[step].append((ms, position))
    leads: Leads = defaultdict(dict)
    for step, (least, second) in ((step, nsmallest(2, own)) for step, own in waited.items() if len(own) > 1):
        leads[least[1]][step] = round((second[0] - least[0]) * 1e6)
    return leads


def _began_last(late: int, offsets: Sequence[int | None], cost_ms: float) -> bool:
    """A rank's times count from its first event, so its offset is when that was."""
    own, others = offsets[late], [at for position, at in enumerate(offsets) if position != late and at is not None]
    return own is not None and bool(others) and own - max(others) > cost_ms * 1e6 / 4


def _reason(
    rank: RankSummary, others: Sequence[RankSummary], cost_ms: float
) -> tuple[Cause | None, float, Site | None]:
    usual: Floats = np.array([median(column) for column in np.array([each.ledger_ms for each in others]).T])
    extra = rank.ledger_ms - usual
    cause = max(_OWN_CAUSES, key=lambda cause: extra[cause])
    if extra[cause] < EXPLAINED_SHARE * cost_ms:
        return None, 0.0, None
    by_site = {
        key[1]: ms - median(np.array([each.site_ms.get(key, 0) for each in others]))
        for key, ms in rank.site_ms.items()
        if key[0] is cause
    }
    site = max(by_site, key=by_site.__getitem__, default=None)
    return cause, float(extra[cause]), site if site and by_site[site] >= EXPLAINED_SHARE * extra[cause] else None

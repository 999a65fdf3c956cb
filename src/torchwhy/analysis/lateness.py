"""Which rank the others wait for, what that costs, and what it does that they do not."""

import math
from collections import defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.matching import Matched
from torchwhy.analysis.rank_summary import RankSummary
from torchwhy.trace.arrays import Floats, Ints, groups, median
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.run import Site

MIN_COST_SHARE = 0.05  # of the step
MAX_CHANCE = 0.05
DOMINANT_SHARE = 0.9  # of all lateness, for a rank that is late only now and then
RIVAL_RATIO = 3  # ranks that only jitter take turns to be last
EXPLAINED_SHARE = 0.5  # of its cost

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
    totals = _totals(_leads(ranks, matched)[0])
    late = max(sorted(totals), key=totals.__getitem__)
    # Those that it holds up are late in their other groups in turn, so only its own groups can tell.
    leads, last_at, calls = _leads(ranks, [group for group in matched if late in group.members])
    steps, totals = {step for own in leads.values() for step in own}, _totals(leads)
    rival = max((total for position, total in totals.items() if position != late), default=0)
    rank, others = ranks[late], [each for each in ranks if each is not ranks[late] and len(each.collectives)]
    # The profiler can stretch the steps, and the gain is of the reported one.
    profiled_ms = float(rank.step_ms[rank.counted].mean())
    cost = totals[late] / len(steps) / 1e6 * min(rank.ledger_ms.sum() / max(profiled_ms, 1e-9), 1)
    cost = min(float(cost), *(float(each.ledger_ms[Cause.COMMUNICATION]) for each in others))
    notable = MIN_COST_SHARE * profiled_ms * 1e6
    latest_in = [step for step, lead in leads[late].items() if lead >= max(own.get(step, 0) for own in leads.values())]
    late_steps = sum(2 * leads[late][step] >= notable for step in latest_in)
    peers = len({member for group in matched if late in group.members for member in group.members.tolist()})
    by_chance = _chance(late_steps, len(steps), peers)
    usually = late_steps == len(steps) or (2 * late_steps > len(steps) and by_chance < MAX_CHANCE)
    dominates = late_steps > 1 and totals[late] >= DOMINANT_SHARE * sum(totals.values())
    if totals[late] <= RIVAL_RATIO * rival or not cost:
        return None
    if cost < MIN_COST_SHARE * rank.ledger_ms.sum() or not (usually or dominates):
        return None
    # In one step, the wait may come from before the recording, and any difference in it may be chance.
    cause, extra, site = _reason(rank, others, cost) if len(steps) > 1 else (None, 0.0, None)
    if not usually and cause is None:  # A few stalls with no cause of their own are the machine's.
        return None
    began_late = len(steps) == 1 and _began_last(late, offsets, cost)
    return Straggler(
        late,
        cost,
        int(last_at[late]),
        int(calls[late]),
        late_steps,
        len(steps),
        by_chance,
        began_late,
        cause,
        extra,
        site,
    )


def _chance(times: int, steps: int, ranks: int) -> float:
    """That one of so many equal ranks is the latest at least this often."""
    ways = sum(math.comb(steps, count) * (ranks - 1) ** (steps - count) for count in range(times, steps + 1))
    return float(min(ranks * ways / ranks**steps, 1))


def _totals(leads: dict[int, dict[int, int]]) -> dict[int, int]:
    return {position: sum(own.values()) for position, own in leads.items()}


def _leads(ranks: Sequence[RankSummary], matched: Sequence[Matched]) -> tuple[dict[int, dict[int, int]], Ints, Ints]:
    """By rank and step, how long all others had been waiting when it came; how often it was last, and of how many."""
    waits: dict[int, list[tuple[Ints, Ints, Ints]]] = defaultdict(list)
    last_at, calls = np.zeros((2, len(ranks)), dtype=np.int64)
    for group in matched:
        duration = group.duration
        shortest, last = np.partition(duration, 1, axis=0), duration.argmin(axis=0)
        step = ranks[group.members[0]].step_numbers[group.calls.step]
        calls[group.members] += len(last)
        for row, columns in groups(last):
            came = group.start[row, columns]
            waits[int(group.members[row])].append((step[columns], came - (shortest[1] - shortest[0])[columns], came))
            last_at[group.members[row]] += len(columns)
    leads = {}
    for position, parts in waits.items():
        step, since, came = map(np.concatenate, zip(*parts, strict=True))
        # Collectives can wait side by side, for the same lateness.
        leads[position] = {number: Intervals.union(since[rows], came[rows]).total for number, rows in groups(step)}
    return leads, last_at, calls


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

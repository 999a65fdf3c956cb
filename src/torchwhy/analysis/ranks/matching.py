"""Matches each collective across ranks, by process group and order.

No two clocks are compared. A collective ends everywhere at once, so the rank on which it was shortest came last, and
that is how long the transfer took. Ends serve only as a check: those of a true match differ by a constant.
"""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np

from torchwhy.analysis.collectives import ON_THREADS, Collectives
from torchwhy.analysis.ranks.summary import RankSummary
from torchwhy.trace.arrays import Ints, Mask, distinct, find, median, places_in_runs, run_starts

MAX_SHIFT = 32
END_SLACK_NS, END_SLACK_SHARE = 200_000, 0.5  # of the longest call
THREAD_SLACK_NS = 15_000_000  # gloo's threads must wait for a core before they can note an end
SOUND_SHARE, TRUSTED_SHARE = 0.5, 0.3


class Matched(msgspec.Struct, frozen=True):
    """The collectives of one process group: a row for each member, and a column for each call."""

    members: Ints  # positions among the summaries
    calls: Collectives  # as the first member saw them
    start: Ints
    end: Ints

    @property
    def duration(self) -> Ints:
        return self.end - self.start


def match_collectives(ranks: Sequence[RankSummary]) -> list[Matched]:
    by_group: dict[str, dict[int, Collectives]] = defaultdict(dict)
    for position, rank in enumerate(ranks):
        own = rank.collectives
        for group in {sort.group for sort in own.sorts}:
            wanted = np.array([sort.group == group and sort.kind != "send_recv" for sort in own.sorts])[own.sort]
            if wanted.any():
                by_group[group][position] = own if wanted.all() else own.only(wanted)
    matched = [each for group in sorted(by_group) if (each := _match(ranks, by_group[group]))]
    # A few matches among many misses are chance. Each member counts what the least complete one could offer.
    offered = sum(len(calls) * min(map(len, calls.values())) for calls in by_group.values() if len(calls) > 1)
    return matched if sum(group.start.size for group in matched) >= TRUSTED_SHARE * offered else []


def clock_offsets(matched: Sequence[Matched], count: int) -> list[int | None]:
    """What to add to each rank's times to put them on the first matched rank's. None where nothing ties them."""
    offsets: list[int | None] = [None] * count
    pending = sorted(matched, key=lambda group: int(group.members[0]))
    if pending:
        offsets[pending[0].members[0]] = 0
    while reached := [group for group in pending if any(offsets[member] is not None for member in group.members)]:
        for group in reached:
            row, known = next((n, at) for n, member in enumerate(group.members) if (at := offsets[member]) is not None)
            for member, ends in zip(group.members.tolist(), group.end, strict=True):
                if offsets[member] is None:
                    offsets[member] = known + round(median(group.end[row] - ends))
        pending = [group for group in pending if not any(group is each for each in reached)]
    return offsets


def _match(ranks: Sequence[RankSummary], calls: dict[int, Collectives]) -> Matched | None:
    first = next(iter(calls.values()))
    if all(ranks[member].numbered for member in calls):
        ids = {member: _ids_by_step(ranks[member], own) for member, own in calls.items()}
    else:
        ids = {member: np.arange(len(own)) + _best_shift(first, own) for member, own in calls.items()}
    # A rank may lack a cycle or some kernels. Use the calls that the most ranks have, and the ranks that have those.
    every = np.sort(np.concatenate(list(ids.values())))
    firsts = run_starts(every)
    counts = np.diff(np.append(firsts, len(every)))
    shared = every[firsts[counts == counts.max()]]
    having = [member for member in calls if shared[-1] in ids[member]]
    for member in having:
        shared = shared[np.isin(shared, ids[member], assume_unique=True)]
    if len(having) < 2:
        return None
    rows = {member: find(ids[member], shared) for member in having}
    start = np.array([calls[member].start[rows[member]] for member in having])
    end = np.array([calls[member].end[rows[member]] for member in having])
    own = calls[having[0]].only(rows[having[0]])
    # A broadcast ends together only when its root came last, which is when its waits are worth knowing.
    always = np.array([sort.ends_together for sort in own.sorts])[own.sort]
    always |= not always.any()
    on_threads = own.sorts[own.sort[0]].group == ON_THREADS
    sound = _end_together(start, end, always, THREAD_SLACK_NS if on_threads else END_SLACK_NS)
    if sound[always].mean() <= SOUND_SHARE or not (sound := sound & ranks[having[0]].counted[own.step]).any():
        return None
    return Matched(np.array(having), own.only(sound), start[:, sound], end[:, sound])


def _ids_by_step(rank: RankSummary, calls: Collectives) -> Ints:
    """The step's number, how many calls the step has, and which of them this is."""
    count, place = places_in_runs(calls.step)
    return np.asarray((rank.step_numbers[calls.step] % 2**38 << 24) + (count << 12) + place)


def _best_shift(first: Collectives, other: Collectives) -> int:
    """Without numbered steps, two recordings can begin at different calls. The true shift has the steadiest ends."""

    def scatter(shift: int) -> float:
        ours, theirs = first.end[max(shift, 0) :], other.end[max(-shift, 0) :]
        count = min(len(ours), len(theirs))
        if count < max(3, min(len(first), len(other)) // 2):
            return np.inf
        apart = ours[:count] - theirs[:count]
        return float(np.abs(apart - median(apart)).mean())

    around = np.arange(-MAX_SHIFT, MAX_SHIFT + 1)
    best = min(distinct(np.append(around, around + len(first) - len(other))).tolist(), key=scatter)
    return int(best) if 2 * scatter(best) < scatter(0) else 0


def _end_together(start: Ints, end: Ints, reliable: Mask, least_ns: int) -> Mask:
    apart = end - end[0]
    apart -= np.sort(apart[:, reliable], axis=1)[:, [reliable.sum() // 2]]
    slack = np.maximum(END_SLACK_SHARE * (end - start).max(axis=0), least_ns)
    return np.asarray(np.ptp(apart, axis=0) <= slack)

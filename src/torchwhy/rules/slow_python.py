import re
from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.phases import updating
from torchwhy.analysis.replay import Change
from torchwhy.analysis.steps import step_of
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.arrays import NONE, distinct, flag, sum_by, take
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.kinds import Role
from torchwhy.wording import duration

MAX_FINDINGS = 3
# PyTorch's own Python, such as starting the backward pass, can take this long at a time.
LONG_STRETCH_NS = 1_500_000
SHORT_STRETCH_SHARE = 0.25  # of the step, for shorter stretches to count all the same
_TORCHS_OWN = re.compile(r"\.(?:backward|zero_grad)\(\S*\)$")  # nothing of the user's runs on such a line
_UPDATE = re.compile(r"\.step\(\)$")
PREEMPTION_NS = 10_000_000  # the system takes a core away for a few milliseconds at a time
FRAME_NS = 1_000  # about what recording one Python call costs
HIDDEN_RATIO = 1.3  # to the ledger's host time; more would read as a contradiction
NEARBY_LINES = 3  # a loop and its body are one finding


def detect(job: Job) -> Iterator[Sighting]:
    time = job.doing(Cause.HOST).without(job.claimed)
    if not time.total:
        return
    if job.whole.lines is None:
        yield from _sighting(job, time, f"It takes {job.time(time.total)}, {_neighbours(job, time)}.", exact=False)
        return
    spots = job.during(time)
    code, _ = job.places.codes(spots)
    # A long Python loop outlasts the log of lines. The rest of a stretch goes to the last line seen in it.
    stretch = time.index_at(spots.time)
    last_seen = np.maximum.accumulate(np.where(code == NONE, NONE, np.arange(len(code))))
    code = np.where(take(stretch, last_seen) == stretch, take(code, last_seen), NONE)
    sites = job.whole.run.sites if job.whole.run else []
    for _ in range(MAX_FINDINGS):
        totals = sum_by(code, spots.weight, len(sites))
        if not totals.any():
            break
        top = sites[totals.argmax()]
        nearby = np.array([site.file == top.file and abs(site.line - top.line) <= NEARBY_LINES for site in sites])
        # A neighbour that runs once per stretch is a statement of its own, and no part of a loop.
        looping = np.bincount(code[code != NONE], minlength=len(sites)) > 3 * len(time.start)
        own = (code == totals.argmax()) | flag(nearby & looping & looping[totals.argmax()], code)
        part = Intervals.union(spots.time[own], (spots.time + spots.weight)[own])
        in_update = _UPDATE.search(top.source) and 2 * part.both(updating(job.events)).total > part.total
        if not _TORCHS_OWN.search(top.source) and not in_update:
            yield from _sighting(
                job, part, f"It takes {job.time(part.total)}, outside any PyTorch operator.", True, top.source
            )
        code[own], spots.weight[own] = NONE, 0
    if 2 * spots.weight[code == NONE].sum() > time.total:
        rest = Intervals.union(spots.time[code == NONE], (spots.time + spots.weight)[code == NONE])
        yield from _sighting(job, rest, f"It takes {job.time(rest.total)}, {_neighbours(job, rest)}.", exact=False)


def _sighting(job: Job, time: Intervals, evidence: str, exact: bool, source: str = "") -> Iterator[Sighting]:
    if (time.end - time.start).max() < LONG_STRETCH_NS and job.ms(time.total) < SHORT_STRETCH_SHARE * job.step_ms:
        return
    if _is_preemption(job, time):
        return
    # Recording stacks slows each Python call, and that part is not there to be won.
    inflated = min(FRAME_NS * job.whole.frames_begun_in(time) / time.total, 0.9) if job.whole.has_frames else 0
    hidden = job.on_gpu and job.ms(time.total) * job.unprofiled_rate > HIDDEN_RATIO * job.ledger_ms[Cause.HOST]
    factors = (0.25, 0.03, 0) if exact else (min(0.6 + 2 * inflated, 1), 0.1 + inflated, 0)
    yield Sighting(
        title="Python code takes much of the time" if job.whole.steps.source == "window" else None,
        evidence=evidence + (f" The GPU waits for {duration(job.ledger_ms[Cause.HOST])} of it." if hidden else ""),
        fix="This is generate()'s own Python for each token: decode more sequences at once"
        if ".generate(" in source
        else "Make this cheaper, do it less often, or move it off this thread"
        if exact or job.whole.run
        else "Find the line with `torchwhy run`, then make it cheaper or rarer",
        assumption="that work goes" if job.whole.steps.source == "window" else "that work leaves the loop",
        change=Change(host=[(time, factors)]),
        at=job.during(time),
        confidence="high" if exact else "low" if inflated > 0.2 else "medium",
    )


def _is_preemption(job: Job, time: Intervals) -> bool:
    """Most of the time is in brief stalls, in a few steps that follow no period."""
    stalls = time.at_least(LONG_STRETCH_NS)
    if 2 * stalls.total < time.total or (stalls.end - stalls.start).max() > PREEMPTION_NS:
        return False
    hit = distinct(step_of(job.whole.steps, stalls.start))
    periodic = len(hit) > 2 and len(distinct(np.diff(hit))) == 1
    return 2 * len(hit) < job.sample.count and not periodic


def _neighbours(job: Job, time: Intervals) -> str:
    """The operator that the longest stretch follows: all that a trace without lines can tell."""
    host, longest = job.host, (time.end - time.start).argmax()
    before = np.flatnonzero((host.is_operator | job.having(Role.OPTIMIZER)) & (host.end <= time.start[longest]))
    where = (
        f"after {host.names[host.name[before[host.end[before].argmax()]]]}" if len(before) else "before any operator"
    )
    return f"and its longest stretch, {duration((time.end - time.start)[longest] / 1e6)}, comes {where}"


RULE = Rule(
    name="slow-python",
    title="Python code holds up the step",
    cause=Cause.HOST,
    seen="Long stretches outside any PyTorch operator.",
    why="While your own code, another library or a sleep runs, no operator does, and a GPU soon runs dry.",
    fix="Make that code cheaper, do it less often, or move it to a DataLoader worker or another thread. Replace "
    "Python loops over numbers with tensor operations.",
    ignore="When that work is the point of the program, such as a simulator or a search.",
    detect=detect,
)

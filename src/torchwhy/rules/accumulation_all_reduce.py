from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.causes import Cause, Phase
from torchwhy.analysis.phases import phase_timeline
from torchwhy.analysis.replay import Change
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.arrays import ALWAYS, match_names
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.kinds import Role, Work

FACTORS = 0.5, 0.05, 0


def detect(job: Job) -> Iterator[Sighting]:
    host = job.whole.host
    calls, updates = np.flatnonzero(host.having(Role.COLLECTIVE)), np.sort(host.end[host.having(Role.OPTIMIZER)])
    calls = calls[match_names(host.names, host.name[calls], lambda name: name.startswith("c10d::allreduce"))]
    if not len(calls) or not len(updates) or not (phases := phase_timeline(job.whole)):
        return
    passes = phases.where(Phase.BACKWARD, *ALWAYS)
    reductions = np.bincount(passes.index_at(host.start[calls]) + 1, minlength=len(passes.start) + 1)[1:]
    # As many as the next pass has: the same gradients are reduced again before any optimizer has used them.
    needless = (
        (np.diff(np.searchsorted(updates, passes.start)) == 0) & (np.diff(reductions) == 0) & (reductions[1:] > 0)
    )
    time = Intervals(passes.start[:-1][needless], passes.end[:-1][needless])
    own = job.named("c10d::allreduce.*") & time.covers(job.host.start)
    if not own.any():
        return
    work = (job.device.work == Work.COLLECTIVE) & time.covers(job.events.launch_time)
    yield Sighting(
        evidence=f"{needless.sum():,} of {len(passes.start):,} backward passes reduce their gradients, "
        "although the next pass adds to them before any update.",
        fix="with model.no_sync(): around the forward and backward pass of every batch but the last",
        assumption="only the last pass communicates",
        change=job.faster_work(work, FACTORS)
        + Change(host=[(time.both(job.doing(Cause.COMMUNICATION)).either(job.host.union(own)), FACTORS)]),
        at=job.during(job.host.union(own)),
        confidence="high",
    )


RULE = Rule(
    name="accumulation-all-reduce",
    title="Gradients are all-reduced on every step of accumulation",
    cause=Cause.COMMUNICATION,
    seen="Several backward passes between two optimizer steps each all-reduce their gradients.",
    why="DistributedDataParallel reduces in every backward pass. When gradients accumulate, only the sum is needed, "
    "so one reduction gives the same result.",
    fix="Run all but the last batch of each update under model.no_sync(), forward pass included. Accelerate's "
    "accumulate() and Lightning do that for you.",
    ignore="When the gradients are read between the passes.",
    detect=detect,
)

from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.kinds import Work
from torchwhy.wording import duration, percent

MIN_SHARE = 0.1


def detect(job: Job) -> Iterator[Sighting]:
    if job.share(Cause.COMMUNICATION) < MIN_SHARE:
        return
    work, exposed = np.asarray(job.device.work == Work.COLLECTIVE), float(job.ledger_ms[Cause.COMMUNICATION])
    total = f", of {job.time(job.device.union(work).total)} in {job.many(work.sum(), 'collective')}"
    yield Sighting(
        evidence=f"{duration(exposed)} is exposed{total if work.any() else ''}.",
        fix="Explain all ranks together to find a late one; or use a larger batch, or accumulate under no_sync()",
        assumption="one rank's trace cannot tell waiting from transfer",
        stake_ms=exposed,
        at=job.at_work(work) if work.any() else job.during(job.doing(Cause.COMMUNICATION)),
    )


def across_ranks(waiting_share: float | None, has_straggler: bool) -> tuple[str, dict[str, str]]:
    """A further sentence of evidence, and the fields that other ranks' traces change."""
    fix = "Use a larger batch, accumulate under no_sync(), or send gradients in bfloat16"
    if waiting_share is None:
        return "", {"fix": fix, "assumption": "these traces cannot tell waiting from transfer"}
    evidence = f" Of the time in collectives, {percent(waiting_share)} is waiting for the last rank."
    if waiting_share > 0.5:
        fix = "Mend the late rank first" if has_straggler else "Ranks take turns to be late: give them equal work"
    return evidence, {"fix": fix, "assumption": "the trace does not show how much of it could be avoided"}


RULE = Rule(
    name="exposed-communication",
    title="Collectives run while no compute hides them",
    cause=Cause.COMMUNICATION,
    seen="A tenth or more of the step goes to collectives with nothing else running.",
    why="A collective lasts until the slowest rank has arrived and the data has crossed the network. Only compute "
    "that runs meanwhile hides it.",
    fix="Pass the folder of all ranks, which tells waiting from transfer and names a straggler. If there is "
    "none, give each rank more work per step, accumulate gradients under no_sync(), or send them in "
    "bfloat16.",
    ignore="When the job is spread over ranks for memory, and not for speed.",
    takes_rest=True,
    detect=detect,
)

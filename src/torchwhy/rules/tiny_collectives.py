from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.collectives import collectives_of
from torchwhy.analysis.replay import Change
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.arrays import mask_of, median
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.kinds import Work
from torchwhy.wording import duration

MIN_CALLS = 10  # a step
MAX_BYTES = 64 << 10
MAX_UNSIZED_NS = 20_000
FACTORS = 0.7, 0.15, 0.02


def detect(job: Job) -> Iterator[Sighting]:
    if not job.share(Cause.COMMUNICATION):
        return
    found = collectives_of(job.events, job.account.device)
    sizes = np.array([sort.bytes or 0 for sort in found.sorts], dtype=np.int64)[found.sort]
    tiny = found.only(np.where(sizes > 0, sizes <= MAX_BYTES, found.end - found.start <= MAX_UNSIZED_NS))
    if len(tiny) < MIN_CALLS * job.sample.count:
        return
    # One of them may be waiting for a late rank, which merging them would not change.
    usual = int(median(tiny.end - tiny.start))
    if job.on_gpu:
        work = mask_of(tiny.rows[tiny.end - tiny.start <= 3 * usual], len(job.device)) & (
            job.device.work == Work.COLLECTIVE
        )
        calls = job.named("c10d::.*") & job.holding(job.mask(job.device.launch[work]))
        change = job.faster_work(work, FACTORS) + Change(host=[(job.dispatching(calls), FACTORS)])
        at = job.at_work(work)
    else:
        time = Intervals.union(tiny.start, np.minimum(tiny.end, tiny.start + 3 * usual))
        change, at = Change(host=[(time.without(job.doing(Cause.COMPUTE)), FACTORS)]), job.during(time)
    yield Sighting(
        evidence=f"{job.many(len(tiny), 'collective')} {job.each_step} send next to nothing, "
        f"and the typical one takes {duration(usual / 1e6)}.",
        fix="Join the tensors with torch.cat or torch.stack and send them once, or reduce metrics every few steps",
        assumption="they can be merged into one",
        change=change,
        at=at,
        confidence="medium" if sizes.any() else "low",
    )


RULE = Rule(
    name="tiny-collectives",
    title="Many collectives each send very little",
    cause=Cause.COMMUNICATION,
    seen="Ten or more collectives a step carry 64 KiB or less.",
    why="Each collective costs a launch and a round trip through every rank, whatever its size. Metrics that are "
    "reduced one by one, gradients reduced by hand and SyncBatchNorm are the usual sources.",
    fix="Pack the tensors into one and reduce that. Keep metrics locally, and reduce them every few dozen steps.",
    ignore="When each depends on the last, as in tensor parallelism or SyncBatchNorm.",
    detect=detect,
)

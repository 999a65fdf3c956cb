from collections.abc import Iterator

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.replay import Change
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.arrays import NONE

MIN_COPIES = 16
MAX_COPY_NS = 20_000


def detect(job: Job) -> Iterator[Sighting]:
    copies = job.work_named("HtoD") & (job.device.duration < MAX_COPY_NS) & (job.device.launch != NONE)
    if copies.sum() < MIN_COPIES * job.sample.count:
        return
    time = job.host.union(job.outermost(job.named("aten::.*")) & job.holding(job.mask(job.device.launch[copies])))
    yield Sighting(
        evidence=f"{job.many(copies.sum(), 'small copy', 'small copies')} occupy the CPU for {job.time(time.total)}.",
        fix="Stack the tensors first, and copy once",
        assumption="one copy in their place",
        change=job.faster_work(copies, (0.5, 0.2, 0.05)) + Change(host=[(time, (0.3, 0.08, 0))], unsynced=time),
        at=job.at_work(copies),
        cause=Cause.OVERHEAD if job.verdict is Cause.OVERHEAD else None,
    )


RULE = Rule(
    name="small-copies",
    title="Many small copies between CPU and GPU",
    cause=Cause.TRANSFER,
    seen="Sixteen or more small copies to the GPU in a step.",
    why="Each copy costs a call and usually a wait for the GPU, whatever its size.",
    fix="Stack the tensors on the CPU and copy once. Keep constants on the GPU, and create new tensors with device=.",
    ignore="When the tensors differ in dtype or cannot be padded to one shape.",
    detect=detect,
)

from collections.abc import Iterator

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.replay import Change
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.kinds import Role


def detect(job: Job) -> Iterator[Sighting]:
    calls = job.having(Role.ALLOCATION) & ~job.doing(Cause.STARTUP).covers(job.host.start)
    if not job.on_gpu or calls.sum() < job.sample.count or len(job.whole.steps) < 2:
        return
    frees = calls & job.named(".*(?:Free|Unmap|Release).*")
    emptied = frees & ~job.inside(job.host.is_operator)
    time = job.host.union(calls)
    yield Sighting(
        evidence=f"{job.many((calls & ~frees).sum(), 'allocation')} and {job.many(frees.sum(), 'free')} "
        f"reach the driver {job.each_step}.",
        fix="Remove torch.cuda.empty_cache() from the loop"
        if emptied.any()
        else "Pad to fixed shapes, or set PYTORCH_ALLOC_CONF=expandable_segments:True",
        assumption="the cache serves every request",
        change=Change(host=[(time, (0.3, 0.02, 0))], unsynced=time),
        at=job.at(emptied if emptied.any() else calls),
        confidence="high" if emptied.any() else "low",
    )


RULE = Rule(
    name="allocator-churn",
    title="GPU memory is returned to the driver and fetched again",
    cause=Cause.OVERHEAD,
    seen="cudaMalloc and cudaFree go on in steady steps.",
    why="PyTorch caches GPU memory because the driver is slow to hand it out, and freeing waits for the GPU. "
    "torch.cuda.empty_cache() throws that cache away, and so does running close to the limit.",
    fix="Remove empty_cache() from the loop. If there is none, memory is nearly full or shapes keep growing: set "
    "PYTORCH_ALLOC_CONF=expandable_segments:True, or pad to fixed shapes.",
    ignore="When another process needs the memory between steps.",
    detect=detect,
)

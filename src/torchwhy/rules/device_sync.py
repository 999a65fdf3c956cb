from collections.abc import Iterator

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.replay import Change
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.kinds import Role

_KINDS = {
    r"aten::(?:item|_local_scalar_dense|is_nonzero)": (
        ".item() or an `if` on a tensor",
        "Keep the value on the GPU (total += loss.detach()), and read it every few dozen steps",
    ),
    r"aten::(?:nonzero\w*|masked_select|index|index_put_?|_?unique\w*|where|repeat_interleave|bincount)": (
        "a shape that depends on the data",
        "Keep shapes fixed: torch.where(mask, x, 0) in place of x[mask]",
    ),
    r"aten::(?:to|copy_|_to_copy)": (
        "a blocking copy, as in .cpu() or print()",
        "Copy once at the end, or with non_blocking=True",
    ),
    r".*": ("a call that synchronizes", "Remove any synchronize() that is not there for timing"),
}
PER_CALL_FACTORS = 0.9, 0.4, 0.1


def detect(job: Job) -> Iterator[Sighting]:
    host = job.host
    syncs = job.having(Role.SYNC) | (job.having(Role.COPY) & job.named(r"hipMemcpyWithStream|(?:cuda|hip)Memcpy"))
    syncs &= ~job.claimed.covers(host.start)
    callers = job.outermost((job.named("aten::.*") & job.holding(syncs)) | syncs)
    uploads = job.holding(job.mask(job.device.launch[job.work_named("HtoD")]))
    if not job.on_gpu or not (callers & ~uploads).any() or (job.whole.steps.source == "window" and callers.sum() < 3):
        return
    # Blocking uploads sync too, and must go as well or they would do the same harm.
    reads = callers & ~uploads
    waited = {pattern: int(host.duration[reads & job.named(pattern)].sum()) for pattern in _KINDS}
    pattern = next(pattern for pattern, ns in waited.items() if 3 * ns >= waited[".*"])
    what, fix = _KINDS[pattern]
    if job.decoding:
        fix = "Keep the token on the GPU, and test for the end or print only every few tokens"
    yield Sighting(
        title="Each token waits for a sync, and the GPU then runs dry" if job.decoding else None,
        evidence=f"The queue is drained by {job.many(callers.sum(), 'sync')} {job.each_step}, led by {what}.",
        fix=fix + ("; copy inputs with non_blocking=True" if (callers & uploads).any() else ""),
        assumption="no sync is left in the step",
        change=Change(host=[(host.union(reads), PER_CALL_FACTORS)], unsynced=host.union(callers)),
        at=job.at(reads & job.named(pattern)),
    )


RULE = Rule(
    name="device-sync",
    title="The CPU waits for the GPU, which then runs dry",
    cause=Cause.OVERHEAD,
    seen=".item(), .cpu(), printing a tensor, an `if` on a tensor, or an operator whose output size depends on the "
    "data, such as nonzero or a boolean mask.",
    why="Such a call returns only when all queued work is done. The wait itself is free, since the GPU is busy, "
    "but afterwards the queue is empty and the GPU idles until the CPU has refilled it. Only that idle time "
    "is counted.",
    fix="Keep running values on the GPU and read them every few dozen steps. Replace masks with torch.where, and "
    "copy with non_blocking=True.",
    ignore="When the next step needs the value, as a stopping test may, or when the sync is only there for timing.",
    remoteness=1,
    detect=detect,
)

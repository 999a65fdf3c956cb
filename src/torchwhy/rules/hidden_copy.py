from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting

_HIDERS = r"aten::(?:reshape|flatten|contiguous|matmul|linear|einsum|masked_fill)"
MIN_COPY_NS = 20_000


def detect(job: Job) -> Iterator[Sighting]:
    hiders = job.mask(job.calls) & job.named(_HIDERS)
    copies = job.outermost(job.inside(hiders) & job.named("aten::clone")) & (
        job.work_ns >= MIN_COPY_NS * (1 if job.on_gpu else 10)
    )
    bias = job.work_named("DtoD") & job.launched_in(job.named("aten::addmm")) & (job.device.duration >= MIN_COPY_NS)
    ns = job.cost(copies) + int(job.device.duration[bias].sum())
    if not ns:
        return
    callers = hiders & job.holding(copies)
    name = (
        job.host.names[np.bincount(job.host.name[callers], job.work_ns[callers]).argmax()]
        if callers.any()
        else "aten::addmm"
    )
    yield Sighting(
        evidence=f"Copies, mainly inside {name}, take {job.time(ns)}.",
        fix={"aten::masked_fill": "masked_fill_, in place", "aten::addmm": "Pass the bias as a vector"}.get(
            name, "Keep the tensor in the layout that this operator needs, or copy it once outside the loop"
        ),
        assumption="the copies can be avoided",
        change=job.faster(copies, (0.7, 0.15, 0)) + job.faster_work(bias, (0.7, 0.15, 0)),
        at=job.at(copies, job.work_ns[copies]) if copies.any() else job.at_work(bias),
        confidence="low",
    )


RULE = Rule(
    name="hidden-copy",
    title="Operators copy whole tensors without being asked to",
    cause=Cause.COMPUTE,
    seen="A copy inside reshape, contiguous, matmul, an out-of-place masked_fill, or addmm with a full matrix as "
    "its bias.",
    why="A tensor that was transposed or permuted must be copied before it can be viewed or multiplied. That is a "
    "full pass over memory, with no arithmetic.",
    fix="Keep the tensor in the layout that its next operator needs, or make it contiguous once, outside the "
    "loop. Use masked_fill_ where no gradient needs the input.",
    ignore="When the new layout is really needed. torch.compile can often fold the copy into a neighbour.",
    detect=detect,
)

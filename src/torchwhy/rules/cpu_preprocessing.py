from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.replay import Change
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.kinds import Role

_TRANSFORMS = r"aten::(?:_?upsample\w*|conv\w*|grid_sampler\w*|affine_grid\w*|_?fft\w*|stft|\w*pool\w*|matmul|b?mm)"
_MOVES = r"aten::(?:to|_to_copy|copy_|pin_memory|item|empty\w*|cuda|cpu)"
MIN_OPERATOR_NS = 100_000


def detect(job: Job) -> Iterator[Sighting]:
    if not job.on_gpu:
        return
    host = job.host
    on_cpu = job.outermost(job.named("aten::.*") & job.events.on_main_crew) & ~job.holding(
        host.is_call | job.mask(job.device.launch)
    )
    on_cpu &= ~job.named(_MOVES) & (host.duration > MIN_OPERATOR_NS)
    in_loader = job.inside(job.having(Role.INPUT))
    for rows, cause in ((on_cpu & in_loader & job.named(_TRANSFORMS), Cause.INPUT), (on_cpu & ~in_loader, Cause.HOST)):
        time = host.union(rows).both(job.doing(cause))
        loading = host.union(in_loader).total if cause is Cause.INPUT else 0
        if time.total and 2 * time.total >= loading:
            name = host.names[np.bincount(host.name[rows], host.duration[rows]).argmax()]
            yield Sighting(
                evidence=f"Operators on CPU tensors, led by {name}, take {job.time(time.total)}.",
                fix="Move the batch to the GPU first, and run this there",
                assumption="it runs on the GPU",
                change=Change(host=[(time, (0.3, 0.06, 0))]),
                at=job.at(rows),
                cause=cause,
            )


RULE = Rule(
    name="cpu-preprocessing",
    title="Tensor work runs on the CPU while the GPU waits",
    cause=Cause.HOST,
    seen="In a GPU job, long operators that launch nothing: resizing, filtering or normalising, in the loader or "
    "in the step.",
    why="The GPU does such work on a whole batch in a small part of the time, and stands idle while the CPU does it.",
    fix="Move the raw batch to the GPU first and transform it there. Create random tensors with device= instead "
    "of moving them.",
    ignore="When the work has no GPU implementation, or workers can hide it.",
    detect=detect,
)

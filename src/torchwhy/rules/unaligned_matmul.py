from collections.abc import Iterator

from torchwhy.analysis.causes import Cause
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.arrays import distinct, take
from torchwhy.trace.shapes import decode_list
from torchwhy.wording import listed


def detect(job: Job) -> Iterator[Sighting]:
    work = job.work_named(r"(?:bf16|f16|fp16)\w*_align[124](?!\d)") & job.work_named("gemm")
    if not work.any():
        return
    host, operators = job.host, job.events.launcher[work]
    texts = distinct(take(host.dims, operators, 0)).tolist()
    shapes = [shape for text in texts for shape in decode_list(host.texts[text]) if isinstance(shape, list)]
    odd = sorted({size for shape in shapes for size in shape[-2:] if isinstance(size, int) and size > 8 and size % 8})
    yield Sighting(
        evidence=f"Products on slow, unaligned kernels take {job.time(job.device.duration[work].sum())}"
        + (f"; their sizes include {listed(odd[::-1], 3)}." if odd else "."),
        fix=f"Round {odd[-1]} up to {-(-odd[-1] // 64) * 64}"
        if odd
        else "Round the layer sizes up to a multiple of 64",
        assumption="aligned sizes",
        change=job.faster_work(work, (0.7, 0.3, 0.12)),
        at=job.at_work(work),
    )


RULE = Rule(
    name="unaligned-matmul",
    title="Matrix sizes are not multiples of 8",
    cause=Cause.COMPUTE,
    seen="Half-precision products whose kernels have `align1` or `align2` in their name.",
    why="The fastest kernels load sixteen bytes at a time, and need rows that are a multiple of that. Other sizes "
    "fall back to kernels that are several times slower.",
    fix="Round hidden and vocabulary sizes up to a multiple of 64: 50257 to 50304, say.",
    ignore="When the size is fixed by a pretrained model and cannot be padded.",
    detect=detect,
)

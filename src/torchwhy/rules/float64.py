from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.peaks import peak_of
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.kinds import Role, Work


def detect(job: Job) -> Iterator[Sighting]:
    operators = job.outermost(job.first_dtype_is("double") & job.named("aten::.*")) & ~job.inside(
        job.having(Role.INPUT)
    )
    if job.on_gpu:
        work = job.launched_in(operators) | job.work_named(r"dgemm|d884gemm|gemm_f64")
        work &= job.device.work == Work.KERNEL
        peak = peak_of(job.device_name)
        ratio = peak.float64 / peak.float32 if peak.float64 and peak.float32 else None
        products = job.work_named("gemm|Cijk")[work]
        of_products = (1.4 * ratio, 1.1 * ratio, 0.5 * ratio) if ratio else (0.6, 0.1, 0.02)
        worst, expected, best = (np.where(products, a, b) for a, b in zip(of_products, (0.75, 0.5, 0.3), strict=True))
        ns, change, at = (
            int(job.device.duration[work].sum()),
            job.faster_work(work, (worst, expected, best)),
            job.at_work(work),
        )
    else:
        ns, change, at = job.cost(operators), job.faster(operators, (0.65, 0.5, 0.35)), job.at(operators)
    if ns:
        yield Sighting(
            evidence=f"Work in float64 takes {job.time(ns)}.",
            fix="model.float(), and .float() on the inputs",
            assumption="float32, which changes the results' last digits",
            change=change,
            at=at,
            confidence="high",
        )


RULE = Rule(
    name="float64",
    title="The arithmetic is in float64",
    cause=Cause.COMPUTE,
    seen="Operators or kernels on double-precision tensors. Arrays from NumPy are the usual source.",
    why="float64 moves twice the bytes. A CPU does half as much of it per instruction, and most GPUs a thirtieth "
    "or less.",
    fix="Convert the model and the data with .float().",
    ignore="When you need the precision, as in scientific computing.",
    detect=detect,
)

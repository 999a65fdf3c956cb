from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.peaks import peak_of
from torchwhy.analysis.replay import Change
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting

_OFF_TENSOR_CORES = (
    r"sgemm|scudnn|_f32f32_f32f32_\w*ffma|(?:dgrad_engine|wgrad_alg\d_engine)<float|^Cijk_\w{4}_\w{4}_SB?_"
)
MIN_KERNEL_NS = 20_000


def detect(job: Job) -> Iterator[Sighting]:
    major, name = job.whole.compute_major, job.device_name
    if not job.on_gpu or major < 7 or "GTX" in name or job.verdict is Cause.INPUT:
        return
    work = job.work_named(_OFF_TENSOR_CORES) & ~job.work_named("tf32|tensorop") & (job.device.duration >= MIN_KERNEL_NS)
    if not work.any():
        return
    peak = peak_of(name)
    ideal = peak.float32 / peak.half if peak.float32 and peak.half else 0.3
    convolving = job.work_named("cudnn|conv|grad|fprop")[work]
    of_products = min(3.5 * ideal, 0.8), min(1.6 * ideal, 0.6), 0.8 * ideal
    worst, expected, best = (np.where(convolving, a, b) for a, b in zip((0.8, 0.5, 0.25), of_products, strict=True))
    dtype = "bfloat16" if major >= 8 else "float16"
    yield Sighting(
        evidence=f"They take {job.time(job.device.duration[work].sum())}.",
        fix=f"with torch.autocast('cuda', dtype=torch.{dtype}): around the forward pass",
        assumption=f"{dtype}, which changes the numbers",
        # Autocast adds a cast before each product.
        change=job.faster_work(work, (worst, expected, best))
        + Change(host=[(job.doing(Cause.OVERHEAD), (1.3, 1.15, 1))]),
        at=job.at_work(work),
    )


RULE = Rule(
    name="float32-matmul",
    title="Matrix products and convolutions run in float32, off the tensor cores",
    cause=Cause.COMPUTE,
    seen="Kernels such as `sgemm`, or with `ffma` or `simt` in their name, on a GPU that has tensor cores.",
    why="Tensor cores multiply matrices several times faster, but only in TF32, bfloat16 or float16.",
    fix="Wrap the forward pass in torch.autocast. With less change to the numbers, "
    "torch.set_float32_matmul_precision('high') turns on TF32 from Ampere on. float16 training needs a "
    "GradScaler.",
    ignore="When you need full float32 precision. It is not raised for a job that is starved of data.",
    detect=detect,
)

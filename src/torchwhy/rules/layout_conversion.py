from collections.abc import Iterator

from torchwhy.analysis.causes import Cause
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting


def detect(job: Job) -> Iterator[Sighting]:
    work = job.work_named(r"n(?:chwToNhwc|hwcToNchw)|^batched_transpose")
    if work.any():
        yield Sighting(
            evidence=f"{job.many(work.sum(), 'conversion')} take {job.time(job.device.duration[work].sum())}.",
            fix="model.to(memory_format=torch.channels_last), and the same on the input",
            assumption="the conversions go, and the other kernels keep their speed",
            change=job.faster_work(work, (0.6, 0.05, 0)),
            at=job.at_work(work),
        )


RULE = Rule(
    name="layout-conversion",
    title="Tensors are converted to another layout around each convolution",
    cause=Cause.COMPUTE,
    seen="Kernels such as `nchwToNhwc` or `batched_transpose` inside convolutions.",
    why="The fast convolution kernels want channels last. A tensor stored channels first is converted before each "
    "one, and converted back after it.",
    fix="Convert the model and its input once, with .to(memory_format=torch.channels_last).",
    ignore="When the model has operators that do not support that layout; they would convert it again.",
    detect=detect,
)

from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.replay import Change
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.arrays import NONE

MIN_COPY_NS = 50_000
PINNED_BYTES_PER_NS = 11, 25, 55  # what PCIe 3, 4 and 5 reach with sixteen lanes


def detect(job: Job) -> Iterator[Sighting]:
    device = job.device
    copies = job.work_named(r"HtoD \(Pageable") & (device.duration >= MIN_COPY_NS) & (device.launch != NONE)
    if not copies.any():
        return
    ns, size = int(device.duration[copies].sum()), int(device.size[copies].clip(0).sum())
    # Devices before Ampere have PCIe 3, and those before Hopper PCIe 4.
    newest = int(np.clip(job.whole.compute_major - 7, 0, 2))
    rates = (
        PINNED_BYTES_PER_NS[max(newest - 1, 0)] * 0.8,
        PINNED_BYTES_PER_NS[newest] * 0.9,
        PINNED_BYTES_PER_NS[newest] * 1.1,
    )
    worst, expected, best = (min(size / rate / ns, 1) for rate in rates) if size else (0.9, 0.6, 0.3)
    operators = job.host.union(job.mask(job.events.launcher[copies]))
    yield Sighting(
        evidence=f"They take {job.time(ns)}" + (f", at {size / ns:.1f} GB/s." if size else "."),
        fix="DataLoader(..., pin_memory=True), then .to(device, non_blocking=True)",
        assumption="pinned memory, and no wait for the copy",
        change=job.faster_work(copies, (worst, expected, best))
        + Change(host=[(operators, (0.5, 0.2, 0.1))], unsynced=operators),
        at=job.at_work(copies),
        confidence="high",
    )


RULE = Rule(
    name="pageable-copy",
    title="Copies to the GPU come from pageable memory",
    cause=Cause.TRANSFER,
    seen="Large copies named `Memcpy HtoD (Pageable -> Device)`.",
    why="The driver first stages pageable memory in a buffer of its own. That is slower, and the CPU can queue "
    "nothing meanwhile.",
    fix="Use DataLoader(pin_memory=True), or pin a reused tensor once with .pin_memory(), and copy with "
    ".to(device, non_blocking=True).",
    ignore="When the copy happens once. Calling .pin_memory() in the step is itself a copy, and gains little.",
    detect=detect,
)

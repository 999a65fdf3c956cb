from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.knowledge.kernels import short_name
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.arrays import NONE
from torchwhy.trace.kinds import Work
from torchwhy.wording import duration

MIN_STEPS = 3
SLOW_RATIO = 1.5
MIN_KERNEL_NS = 50_000


def detect(job: Job) -> Iterator[Sighting]:
    device, steps = job.device, job.sample.count
    rows = np.flatnonzero((device.work == Work.KERNEL) & (device.launch != NONE))
    if steps < MIN_STEPS or not len(rows) or len(rows) % steps:
        return
    grid = rows.reshape(steps, -1)
    shapes = job.host.dims[job.events.launcher[grid]]
    same = (device.name[grid] == device.name[grid[0]]).all(axis=0) & (shapes == shapes[0]).all(axis=0)
    ns = device.duration[grid]
    usual = np.sort(ns, axis=0)[(steps - 1) // 2]
    excess = np.where(same & (usual >= MIN_KERNEL_NS) & (ns > SLOW_RATIO * usual), ns - usual, 0)
    # A kernel that shares the device with a collective is slower for a reason.
    excess[
        device.union(np.asarray(device.work == Work.COLLECTIVE)).overlap(device.start[grid], device.end[grid]) > 0
    ] = 0
    if not excess.any():
        return
    step, place = np.unravel_index(excess.argmax(), excess.shape)
    name = short_name(device.names[device.name[grid[step, place]]])
    yield Sighting(
        evidence=f"{name} usually takes {duration(usual[place] / 1e6)}, and once took "
        f"{duration(ns[step, place] / 1e6)}. Such outliers add {job.time(excess.sum())}.",
        fix="Look for throttling (nvidia-smi -q -d PERFORMANCE) and for other processes on the GPU",
        assumption="the cause is outside the trace",
        stake_ms=job.ms(excess.sum()),
        at=job.at(device.launch[grid[excess > 0]], excess[excess > 0]),
        confidence="low",
    )


RULE = Rule(
    name="kernel-variance",
    title="The same kernel takes very different times",
    cause=Cause.COMPUTE,
    seen="A kernel at the same place in each step, with the same shapes where they are known, is sometimes far "
    "slower than its median.",
    why="The work is the same, so the device is not: clocks drop with heat or power, or another process shares "
    "it. Means then mislead.",
    fix="Check `nvidia-smi -q -d PERFORMANCE` for throttling, and for other processes. Compare medians, over more "
    "steps.",
    ignore="When the trace has no shapes and your inputs vary in size.",
    detect=detect,
)

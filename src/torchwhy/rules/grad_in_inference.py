from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.arrays import NONE
from torchwhy.trace.kinds import Role

MIN_NODES = 4
STAKE_SHARE = 0.08  # for ranking; the real gain runs from nothing to a quarter of the step


def detect(job: Job) -> Iterator[Sighting]:
    host = job.host
    if job.verdict is Cause.STARTUP or job.whole.host.having(Role.BACKWARD, Role.OPTIMIZER).any():
        return
    # The number stands still while no node is made.
    numbered = np.flatnonzero((host.sequence != NONE) & (host.thread == job.events.main_thread))
    makers = numbered[:-1][np.diff(host.sequence[numbered]) > 0]
    makers = makers[job.named("aten::.*")[makers]]  # a custom Function takes a number even under no_grad
    if len(makers) < MIN_NODES * job.sample.count:
        return
    yield Sighting(
        evidence=f"{job.many(len(makers), 'autograd node')} {job.each_step} hold on to memory, and none is ever run.",
        fix="with torch.inference_mode(): around the model's call",
        assumption="the gain comes from reused memory and from fast paths that the trace does not show",
        stake_ms=STAKE_SHARE * job.step_ms,
        at=job.at(makers),
        confidence="high" if job.whole.run else "medium",
    )


RULE = Rule(
    name="grad-in-inference",
    title="Autograd records a graph that is never used",
    cause=Cause.OVERHEAD,
    seen="Operators keep making autograd nodes, and no backward pass or optimizer ever runs.",
    why="Each node costs time to build, and keeps its inputs alive, so memory is not reused from layer to layer.",
    fix="Run inference under torch.inference_mode(). model.eval() does not switch autograd off.",
    ignore="When you recorded only the forward pass of a training job.",
    detect=detect,
)

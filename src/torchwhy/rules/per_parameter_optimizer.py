from collections.abc import Iterator

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.phases import updating
from torchwhy.analysis.replay import Change
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.kinds import Role

MIN_OPERATORS = 40
MIN_SHARE = 0.07  # of the step, spent in calling them
_HAS_FUSED = r"Optimizer\.step#(?:Adam|AdamW|SGD|Adagrad)\.step"


def detect(job: Job) -> Iterator[Sighting]:
    updates = job.having(Role.OPTIMIZER)
    time = updating(job.events)
    operators = job.outermost(job.inside(updates) & job.named("aten::.*")) & time.covers(job.host.start)
    can_fuse, in_lists = (updates & job.named(_HAS_FUSED)).any(), (operators & job.named("aten::_foreach_.*")).any()
    if operators.sum() < MIN_OPERATORS * job.sample.count or (operators & job.named("aten::_fused_.*")).any():
        return
    dispatch = time.both(job.doing(Cause.OVERHEAD))
    if (
        not (can_fuse or (job.on_gpu and not in_lists))
        or job.ms(dispatch.total) * job.unprofiled_rate < MIN_SHARE * job.step_ms
    ):
        return
    yield Sighting(
        evidence=f"Its step makes {job.many(operators.sum(), 'operator call')}, and takes {job.length(time)}.",
        fix=f"Pass {'fused' if can_fuse else 'foreach'}=True to the optimizer",
        assumption="one call for all parameters",
        change=Change(host=[(dispatch, (0.7, 0.45, 0.2) if in_lists else (0.35, 0.1, 0.02))])
        + job.faster(operators, (1, 0.5, 0.15)),
        at=job.at(updates),
    )


RULE = Rule(
    name="per-parameter-optimizer",
    title="The optimizer updates one parameter at a time",
    cause=Cause.OVERHEAD,
    seen="Optimizer.step calls many small operators for each parameter, and no fused one.",
    why="With hundreds of parameters that is thousands of calls, each on little data, and each a pass over memory.",
    fix="Pass fused=True to Adam, AdamW, SGD or Adagrad. For the others on a GPU, pass foreach=True.",
    ignore="When the optimizer has no fused form, or the parameters are few and large.",
    detect=detect,
)

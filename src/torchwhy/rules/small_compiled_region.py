from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.replay import Change
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace import nesting
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.kinds import Role
from torchwhy.wording import duration

MAX_CALLS = 3
ENTRY_NS = 10_000


def detect(job: Job) -> Iterator[Sighting]:
    host, regions = job.host, job.outermost(job.having(Role.COMPILED_REGION))
    if not regions.any():
        return
    work = job.having(Role.LAUNCH) if job.on_gpu else job.mask(job.calls)
    small = regions & (nesting.subtree_sums(host.parent, work.astype(np.int64)) <= MAX_CALLS)
    small &= ~job.holding(job.having(Role.GRAPH_LAUNCH, Role.COMPILING))
    lookups = job.having(Role.COMPILED_WRAPPER) & job.mask(np.flatnonzero(small) - 1)
    # The compiled function's own Python wrapper runs just before the lookup.
    rows = small | lookups
    whole = Intervals.union(host.start[rows] - ENTRY_NS, host.end[rows])
    wrappers = whole.both(job.doing(Cause.OVERHEAD)).without(host.union(job.named("aten::.*") | host.is_call))
    if small.any() and 2 * wrappers.total >= whole.total:
        wrapping = duration(wrappers.total * job.unprofiled_rate / small.sum() / 1e6)
        yield Sighting(
            evidence=f"Guards and wrappers take {wrapping} a call, which is more than the work inside.",
            fix="Compile a larger piece of the model, or leave this one uncompiled",
            assumption="it runs uncompiled",
            change=Change(host=[(wrappers, (0.6, 0.2, 0))]),
            at=job.at(small),
        )


RULE = Rule(
    name="small-compiled-region",
    title="A compiled function is too small to repay its wrappers",
    cause=Cause.OVERHEAD,
    seen="Compiled regions with three operators or kernels at most, where guards and wrappers take more time than "
    "the work.",
    why="Each call of compiled code looks up its cache, checks guards and passes through wrappers. One or two "
    "operators leave nothing to fuse that would win that back.",
    fix="Compile a larger piece, such as the whole model or step, or leave this one uncompiled.",
    ignore="When the few kernels are large: the wrappers are then hidden behind them.",
    detect=detect,
)

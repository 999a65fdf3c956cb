from collections.abc import Iterator

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.replay import Change
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.kinds import Role


def detect(job: Job) -> Iterator[Sighting]:
    regions = job.having(Role.COMPILED_REGION)
    outer = job.outermost(regions)
    breaks = job.facts.compile.graph_breaks if job.facts.compile else []
    pieces, calls = int(regions.sum()), int(outer.sum())
    if not pieces or not (breaks or pieces > calls):
        return
    wrappers = job.dispatching(regions | job.having(Role.COMPILED_WRAPPER)).without(
        job.host.union(job.named("aten::.*") | job.host.is_call)
    )
    kept = max(calls if pieces > calls else job.sample.count, 1) / pieces
    yield Sighting(
        evidence=f"The compiled code runs as {job.many(pieces, 'piece')} {job.each_step}."
        + (f" The main reason: {breaks[0].reason}" if breaks else ""),
        fix="torch.compile(..., fullgraph=True) shows each break; move it out of the function",
        assumption="only the wrappers' cost; more fusion can add to it",
        change=Change(host=[(wrappers, (min(kept + 0.5, 1), min(kept + 0.1, 1), min(kept / 2, 1)))]),
        at=job.at(regions & ~outer if pieces > calls else regions),
        always=bool(breaks),
    )


RULE = Rule(
    name="graph-break",
    title="Compiled code is split by graph breaks",
    cause=Cause.OVERHEAD,
    seen="torch.compile reported graph breaks, or one compiled region runs inside another.",
    why="At a break the compiler returns to Python and starts a new graph. Each piece pays for guards and "
    "wrappers, and nothing is fused across the gap.",
    fix="Compile with fullgraph=True to have each break raised as an error. Move prints, .item() and branches on "
    "tensors out of the compiled function.",
    ignore="When the pieces are few and large.",
    detect=detect,
)

import re
from collections.abc import Iterator

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.replay import Change
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.arrays import distinct
from torchwhy.trace.kinds import Role

MIN_VERSIONS = 3


def detect(job: Job) -> Iterator[Sighting]:
    whole, compilation = job.whole.host, job.facts.compile
    compiling = job.having(Role.COMPILING)
    later = whole.having(Role.COMPILING) & (whole.start >= job.whole.steps.end[0])
    regions = {whole.names[code] for code in distinct(whole.name[whole.having(Role.COMPILED_REGION)]).tolist()}
    versions = max((int(found[1]) + 1 for name in regions if (found := re.search(r"/(\d{1,6})$", name))), default=0)
    reasons = [reason for each in (compilation.recompiles if compilation else []) for reason in each.reasons]
    if versions < MIN_VERSIONS and not (later.any() and (versions > 1 or reasons)):
        return
    time = job.host.union(compiling)
    evidence = (
        f"Compiling takes {job.time(time.total)}." if time.total else f"One function was compiled {versions} times."
    )
    yield Sighting(
        evidence=evidence + (f" A guard that failed: {reasons[-1].partition('  #')[0].strip()}" if reasons else ""),
        fix="Pad to fixed shapes or pass dynamic=True, and pass changing numbers as tensors",
        assumption="it compiles once" if time.total else "no compiling fell within the counted steps",
        change=Change(host=[(time, (0.1, 0, 0))]) if time.total else None,
        at=job.at(compiling if time.total else job.having(Role.COMPILED_REGION)),
        confidence="high",
        always=True,
    )


RULE = Rule(
    name="recompile",
    title="torch.compile keeps compiling the same code",
    cause=Cause.STARTUP,
    seen="Compiling goes on after the first step, or one function has been compiled three times or more.",
    why="Compiled code holds only for the shapes and Python values that it was traced with. Each new one compiles "
    "again, and past a limit the function runs uncompiled.",
    fix="Run with TORCH_LOGS=recompiles to see which guard fails. Pad to a few shapes or pass dynamic=True, and "
    "pass changing numbers as tensors.",
    ignore="When it stops after a few shapes, and the job is long.",
    detect=detect,
)

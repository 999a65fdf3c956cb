from collections.abc import Iterator

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.replay import Change
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.kinds import Role


def detect(job: Job) -> Iterator[Sighting]:
    compiling = job.having(Role.COMPILING)
    time = job.host.union(compiling).without(job.claimed)
    if time.total:
        yield Sighting(
            evidence=f"Compiling takes {job.time(time.total)}.",
            fix="Call the compiled function a few times before recording",
            assumption="it is done beforehand; this shortens the recording, not the job",
            change=Change(host=[(time, (0.05, 0, 0))]),
            at=job.at(compiling),
            confidence="high",
        )


RULE = Rule(
    name="compile-in-window",
    title="The recording includes compiling",
    cause=Cause.STARTUP,
    seen="torch.compile was at work in the steps that were measured.",
    why="Compiling happens once and can take minutes. It says nothing about the steps that follow, and it hides them.",
    fix="Call the compiled function a few times before you record. To shorten later starts, keep Inductor's cache "
    "folder between runs.",
    ignore="When start-up time is what you are measuring.",
    detect=detect,
)

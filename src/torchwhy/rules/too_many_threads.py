from collections.abc import Iterator

from torchwhy.analysis.causes import Cause
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.wording import counted

LIKELY_SHARE = 0.25  # of compute, for ranking; the real cost runs from nothing to most of the step


def detect(job: Job) -> Iterator[Sighting]:
    threads, cores = job.facts.threads, job.facts.cores
    ranks = job.facts.ranks_on_cores or max(len(job.whole.ranks), 1)
    if job.on_gpu or not threads or not cores or threads * ranks <= cores or threads == 1:
        return
    each = f" in each of {ranks} ranks" if ranks > 1 else ""
    yield Sighting(
        evidence=f"PyTorch runs {threads} threads{each} on {counted(cores, 'core')}.",
        fix=f"torch.set_num_threads({max(cores // ranks, 1)})",
        assumption="the cost depends on the system's scheduler",
        confidence="low",
        stake_ms=LIKELY_SHARE * float(job.ledger_ms[Cause.COMPUTE]) * (1 - cores / (threads * ranks)),
        at=None,
    )


RULE = Rule(
    name="too-many-threads",
    title="More threads than cores",
    cause=Cause.COMPUTE,
    seen="A CPU job whose threads, over all the ranks that share its cores, outnumber those cores.",
    why="Each operator waits for its slowest thread, and threads that share a core take turns. In a container, "
    "PyTorch may count the machine's cores and not its own.",
    fix="Call torch.set_num_threads(), or set OMP_NUM_THREADS, to the cores that each process has.",
    ignore="When the operators are too small to use threads at all.",
    detect=detect,
)

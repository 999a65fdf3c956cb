from collections.abc import Iterator

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.replay import Change
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.rules.worker_restart import epoch_turns
from torchwhy.trace.kinds import Role
from torchwhy.wording import counted, percent

MIN_SHARE = 0.08  # of the step
MIN_WAIT_NS = 2_000_000  # Taking over one tensor that is ready can take half of this.
FULL = 0.9  # of the cores


def detect(job: Job) -> Iterator[Sighting]:
    waits = job.having(Role.INPUT) & job.named(r".*MultiProcessing.*") & (job.host.duration > MIN_WAIT_NS)
    waits &= ~epoch_turns(job)
    # Each tensor that arrives is rebuilt by an operator, so a batch of many is not one long wait.
    time = job.host.union(waits)
    time = time.without(job.host.union(job.named("aten::set_"))).at_least(MIN_WAIT_NS)
    waited_ms = min(job.ms(time.total) * job.unprofiled_rate, float(job.ledger_ms[Cause.INPUT]))
    if waited_ms < MIN_SHARE * job.step_ms:
        return
    workers = max((loader.num_workers for loader in job.facts.dataloaders), default=0)
    cores, used = job.facts.cores, job.facts.worker_cores
    # Workers that sleep on a disk or the network leave their cores to more workers.
    wanted = workers if used is None else min(used, workers)
    if cores and wanted >= FULL * cores:
        advice = "" if used else ". More workers help only if they wait for a disk or the network"
        yield Sighting(
            evidence=f"The loop waits {job.time(time.total)} for {counted(workers, 'worker')}, and no core is free.",
            fix=f"Make samples cheaper to load{advice}",
            assumption="the trace does not show what the workers do",
            stake_ms=waited_ms,
            at=job.at(waits),
        )
        return
    crowded = bool(cores and 2 * wanted > cores)
    them = counted(workers, "worker") if workers else "them"
    asleep = f", asleep {percent(1 - wanted / workers)} of the time" if wanted < workers / 2 else ""
    # The workers set the pace now, so twice as many halve it at best.
    step_ns = job.step_ms * 1e6
    fix = (
        f"DataLoader(..., num_workers={2 * workers})"
        if workers
        else "Twice as many workers: DataLoader(..., num_workers=...)"
    )
    yield Sighting(
        evidence=f"The loop waits {job.time(time.total)} for {them}{asleep}.",
        fix=f"{fix}, or cheaper samples: there are only {cores} cores" if crowded else fix,
        assumption="twice the workers" + (", and storage that can serve them" if asleep else ""),
        change=Change(
            host=[(time, (0.4, 0.08, 0.02))],
            floor_ns=((0.95 if crowded else 0.7) * step_ns, (0.7 if crowded else 0.53) * step_ns, 0.46 * step_ns),
        ),
        at=job.at(waits),
        confidence="low" if crowded else "medium",
    )


RULE = Rule(
    name="too-few-workers",
    title="The DataLoader's workers cannot keep up",
    cause=Cause.INPUT,
    seen="The training process waits for batches although its DataLoader has workers.",
    why="Each worker builds whole batches in turn. When together they are slower than the model, the prefetched "
    "batches run out and the model waits.",
    fix="Raise num_workers while there are free cores. Beyond that, make a sample cheaper: decode once and cache, "
    "store smaller files, or move augmentation to the GPU.",
    ignore="When the wait is only at the start of an epoch, or the disk or the network is the limit: more workers "
    "then change nothing.",
    detect=detect,
)

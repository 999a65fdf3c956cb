import math
from collections.abc import Iterator

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.replay import Change
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.kinds import Role
from torchwhy.wording import duration

MAX_WORKERS = 8
HANDOVER_NS = 300_000  # what taking a ready batch from a worker costs


def detect(job: Job) -> Iterator[Sighting]:
    loading = job.having(Role.INPUT) & ~job.named(r".*MultiProcessing.*|iter\(.*")
    loading &= ~job.holding(job.named(r".*MultiProcessing.*"))
    time = job.host.union(loading)
    batches = int(job.outermost(loading).sum())
    if time.total <= 2 * HANDOVER_NS * batches:
        return
    load_ns = time.total / job.sample.count * min(job.unprofiled_rate, 1)
    rest_ns = max((job.step_ms - job.ledger_ms[Cause.INPUT]) * 1e6, 1)
    cores = job.facts.cores or MAX_WORKERS
    workers = max(2, min(math.ceil(load_ns / rest_ns) + 1, MAX_WORKERS, cores))
    handover = HANDOVER_NS * batches / time.total
    # If loading is arithmetic and not waiting, the workers take their cores from the model.
    busy_cores = 1 if job.on_gpu else min(job.facts.threads or cores, cores)
    crowded = min((load_ns + rest_ns * busy_cores) / cores, load_ns + rest_ns)
    has_free_cores = job.on_gpu or busy_cores < cores
    spread = load_ns / workers
    change = Change(
        host=[
            (time, (min(3 * handover + 0.2, 1), handover + 0.03, handover / 3)),
            (job.doing(Cause.OVERHEAD), (1.25, 1.1, 1)),
        ],
        floor_ns=(
            max(1.3 * spread, crowded if has_free_cores else load_ns + rest_ns),
            max(1.05 * spread, (spread + crowded) / 2 if has_free_cores else crowded),
            0.9 * spread,
        ),
    )
    # A batch from a worker lies in shared memory, which is slower to copy from.
    change += job.faster_work(job.work_named(r"HtoD \(Pageable"), (2, 1.4, 1))
    is_torchs = job.named(r"enumerate\(DataLoader.*").any()
    pin = ", pin_memory=True" if job.work_named(r"HtoD \(Pageable").any() else ""
    yield Sighting(
        evidence=f"Each batch takes {duration(time.total / batches / 1e6)} to build, on the thread that runs the model"
        + (" (num_workers=0)." if is_torchs else "."),
        fix=f"DataLoader(..., num_workers={workers}, persistent_workers=True{pin})",
        assumption=f"{workers} workers" + ("" if has_free_cores else ", which must share the model's cores"),
        change=change,
        at=job.at(job.outermost(loading)),
        confidence="high" if is_torchs and has_free_cores else "low",
    )


RULE = Rule(
    name="dataloader-wait",
    title="Batches are built in the training process",
    cause=Cause.INPUT,
    seen="A DataLoader with num_workers=0 takes a noticeable part of each step.",
    why="With no workers, the process that runs the model also reads and prepares every sample, and the model "
    "stands still meanwhile.",
    fix="Pass num_workers, so that other processes prepare the next batches during the step, and "
    "persistent_workers=True, so that they outlive an epoch.",
    ignore="When the data already lies in memory as tensors: slicing them directly is faster than any DataLoader. "
    "Workers also need cores of their own.",
    detect=detect,
)

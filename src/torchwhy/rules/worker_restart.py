from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.replay import Change
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.arrays import Mask, take
from torchwhy.trace.kinds import Role
from torchwhy.wording import duration


def epoch_turns(job: Job) -> Mask:
    """Each start of an iterator with workers, the batch after it, and the fetch before it that stopped them."""
    fetches = np.flatnonzero(job.having(Role.INPUT) & job.named(r".*MultiProcessing.*"))
    starts = job.having(Role.INPUT) & job.named(r"iter\(DataLoader\)")
    if not len(fetches):
        return np.zeros(len(starts), dtype=bool)
    following = np.searchsorted(job.host.start[fetches], job.host.start[starts])
    return starts | job.mask(take(fetches, following)) | job.mask(take(fetches, following - 1))


def detect(job: Job) -> Iterator[Sighting]:
    turns = epoch_turns(job)
    starts = turns & job.named(r"iter\(DataLoader\)")
    loaders = job.facts.dataloaders
    restarts = sum(loader.iterations for loader in loaders if loader.num_workers and not loader.persistent_workers)
    if not starts.any() or restarts < 2:
        return
    time = job.host.union(turns)
    yield Sighting(
        evidence=f"Each new epoch costs {duration(time.total / starts.sum() / 1e6)}, which is {job.time(time.total)}.",
        fix="DataLoader(..., persistent_workers=True)",
        assumption="the workers stay alive",
        # After a fork, the first write to each page of memory copies it, which slows the steps too.
        change=Change(host=[(time, (0.45, 0.15, 0.03)), (job.span.without(time), (1, 0.93, 0.8))]),
        at=job.at(starts),
        confidence="high",
    )


RULE = Rule(
    name="worker-restart",
    title="The DataLoader's workers restart every epoch",
    cause=Cause.INPUT,
    seen="Worker processes are stopped and started within the steps, and the first batch after each start is late.",
    why="Without persistent_workers, each epoch starts new processes and an empty queue. Short epochs pay that "
    "again and again.",
    fix="Pass persistent_workers=True, and build the DataLoader once, outside the epoch loop.",
    ignore="When epochs are long, or the dataset changes between epochs and the workers must see that.",
    detect=detect,
)

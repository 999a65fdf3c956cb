from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.arithmetic import ELEMENTWISE
from torchwhy.analysis.causes import Cause
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.kinds import Role

MIN_DEVICE_NS, MIN_CPU_NS = 8_000, 100_000
MAX_FUSED = 8  # longer runs are more likely several chains
_FREE = r"aten::(?:t|transpose|view|reshape|expand|unsqueeze|squeeze|slice|detach|as_strided|result_type|empty\w*)"


def detect(job: Job) -> Iterator[Sighting]:
    if job.having(Role.COMPILED_GRAPH).any():
        return
    calls = job.calls[~job.named(_FREE)[job.calls]]
    large = job.work_ns >= (MIN_DEVICE_NS if job.on_gpu else MIN_CPU_NS)
    chained = (job.named(ELEMENTWISE.pattern) & large)[calls]
    edges = np.flatnonzero(np.diff(np.concatenate([[False], chained, [False]])))
    lengths = edges[1::2] - edges[::2]
    length = np.repeat(np.minimum(lengths, MAX_FUSED), lengths)
    rows = calls[chained][length >= 2]
    if not len(rows):
        return
    ns = job.work_ns[rows]
    # A fused chain costs about what one or two of its operators do.
    worst, expected, best = (
        float((np.minimum(passes / length[length >= 2], 1) * ns).sum() / ns.sum())
        for passes in ((2.4, 1.3, 0.7) if job.on_gpu else (3.5, 1.3, 0.4))
    )
    yield Sighting(
        evidence=f"Such chains take {job.time(ns.sum())}, in {job.many(len(rows), 'operator')}.",
        fix="torch.compile the function or module that holds them",
        assumption="each chain becomes one kernel",
        change=job.faster(job.mask(rows), (worst, expected, best)),
        at=job.at(rows, ns),
    )


RULE = Rule(
    name="unfused-elementwise",
    title="Elementwise operators each make their own pass over memory",
    cause=Cause.COMPUTE,
    seen="Two or more elementwise operators in a row, on tensors large enough for memory to be the limit.",
    why="Each reads its inputs from memory and writes its result back, to do one operation per element. Fused, "
    "the chain reads and writes once.",
    fix="Apply torch.compile to the function or the module that holds the chain.",
    ignore="When the model is compiled already, or the chain is a small part of the step.",
    detect=detect,
)

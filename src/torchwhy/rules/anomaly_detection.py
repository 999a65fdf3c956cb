from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.replay import Change
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.arrays import FOREVER, NONE, distinct, flag
from torchwhy.trace.intervals import Intervals


def detect(job: Job) -> Iterator[Sighting]:
    host = job.host
    nodes = job.named("autograd::engine::evaluate_function.*")
    in_node = flag(nodes, host.parent)
    scans = job.named("aten::isnan") & in_node
    if not nodes.any() or not (job.facts.anomaly_mode or scans.sum() > 0.4 * nodes.sum()):
        return
    checks = job.named(r"aten::(?:isnan|_is_any_true|any|item|is_nonzero|ne)") & in_node
    # The traceback is taken where a node is made. The cheapest such operators do little else.
    makers = distinct(job.events.forward[job.events.forward != NONE])
    children = np.append(host.start, FOREVER)[makers + 1]
    before_work = np.minimum(host.end[makers], children) - host.start[makers]
    traceback_ns = int(np.sort(before_work)[len(makers) // 2]) if len(makers) else 0
    tracebacks = Intervals.union(host.start[makers], host.start[makers] + np.minimum(before_work, 2 * traceback_ns))
    time = host.union(checks).either(tracebacks)
    yield Sighting(
        evidence=f"Its tracebacks and NaN checks take {job.length(time)}.",
        fix="Remove torch.autograd.set_detect_anomaly(True)",
        assumption="it is switched off",
        change=Change(
            host=[(time, (0.3, 0.03, 0)), (job.dispatching(nodes).without(time), (1, 0.7, 0.4))],
            unsynced=host.union(checks),
        )
        + job.faster_work(job.launched_in(checks), (0, 0, 0)),
        at=None,  # the line that switches it on runs before the recording
        confidence="high",
        always=True,
    )


RULE = Rule(
    name="anomaly-detection",
    title="Anomaly detection is on",
    cause=Cause.OVERHEAD,
    seen="torch.autograd's anomaly mode is set, or every backward node checks its results for NaN.",
    why="Each forward operator saves a Python traceback, and each gradient is scanned, which on a GPU also waits "
    "for it.",
    fix="Remove torch.autograd.set_detect_anomaly(True), or detect_anomaly(), once the NaN is found.",
    ignore="While you are hunting a NaN.",
    detect=detect,
)

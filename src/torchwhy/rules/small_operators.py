from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.replay import Change
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace import nesting
from torchwhy.trace.arrays import Ints, median
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.kinds import Role
from torchwhy.wording import duration

MIN_SHARE = 0.2
MAX_TYPICAL_NS = 60_000  # on a CPU
MIN_INNER_CALLS = 50
TINY_NS = 5_000  # compiling may merge some of these kernels as well


def detect(job: Job) -> Iterator[Sighting]:
    calls = job.calls[~job.claimed.covers(job.host.start[job.calls])]
    if job.share(Cause.OVERHEAD) < MIN_SHARE or not (len(calls) or len(job.device)):
        return
    dispatch = job.doing(Cause.OVERHEAD)
    if job.ms(dispatch.without(job.claimed).total) * job.unprofiled_rate < MIN_SHARE * job.step_ms:
        return
    if not job.on_gpu and (inside := _inside_one_operator(job, calls, dispatch)):
        yield inside
        return
    if job.on_gpu:
        typical = duration(median(job.device.duration) / 1e6) if len(job.device) else "nothing"
        evidence = f"Of {job.many(len(job.device), 'kernel')} {job.each_step}, the typical one takes {typical}, "
        between = duration(dispatch.total * job.unprofiled_rate / max(len(job.device), 1) / 1e6)
        evidence += f"and the CPU needs {between} to get to the next."
        fix, assumption, factors = (
            "torch.compile(model, mode='reduce-overhead'), or a larger batch",
            "CUDA graphs",
            (0.6, 0.25, 0.03),
        )
        if job.decoding:
            fix = "A static KV cache under torch.compile(mode='reduce-overhead'), or decode more sequences at once"
        if job.having(Role.GRAPH_LAUNCH).any():
            fix, factors = "Capture more of the step in the CUDA graph, or use a larger batch", (0.9, 0.6, 0.2)
    else:
        if median(job.host.duration[calls]) > MAX_TYPICAL_NS:
            return
        typical = duration(median(job.host.duration[calls]) / 1e6)
        evidence = f"Of {job.many(len(calls), 'operator')} {job.each_step}, the typical one takes {typical}."
        fix, assumption, factors = (
            "A larger batch, which will take little longer; or torch.compile(model)",
            "torch.compile",
            (1, 0.6, 0.25),
        )
    if not job.on_gpu and job.having(Role.COMPILED_REGION).any():
        fix = "A larger batch, which will take little longer; or compile more of the step"
    if job.whole.has_frames:
        # Recording Python's stacks may be most of this overhead, and then there is little to gain.
        factors = 1, (1 + factors[1]) / 2, factors[2]
    yield Sighting(
        title="Decoding is bound by launching its small kernels" if job.decoding and job.on_gpu else None,
        evidence=evidence,
        fix=fix,
        assumption=assumption,
        change=Change(host=[(dispatch, factors)]) + job.faster_work(job.device.duration < TINY_NS, (1, 1, 0.7)),
        at=job.at(calls),
        confidence="low" if job.whole.has_frames or not job.on_gpu else "medium",
    )


def _inside_one_operator(job: Job, calls: Ints, dispatch: Intervals) -> Sighting | None:
    """One that loops over small operators by itself, as a GRU does on a CPU. torch.compile does not reach those."""
    host = job.host
    inner = nesting.subtree_sums(host.parent, host.is_operator.astype(np.int64))[calls] - 1
    looping = calls[inner >= MIN_INNER_CALLS]
    ns = dispatch.overlap(host.start[looping], host.end[looping])
    if 2 * ns.sum() <= dispatch.total:
        return None
    name = host.names[np.bincount(host.name[looping], ns).argmax()]
    return Sighting(
        evidence=f"Most of them, {job.many(inner[inner >= MIN_INNER_CALLS].sum(), 'operator')} {job.each_step}, "
        f"run inside {name}.",
        fix="A larger batch, which spreads that cost over more samples",
        assumption="the step gets no shorter, but each sample gets cheaper",
        stake_ms=float(job.ledger_ms[Cause.OVERHEAD]),
        at=job.at(looping, ns),
    )


RULE = Rule(
    name="small-operators",
    title="The operators are too small for the cost of calling them",
    cause=Cause.OVERHEAD,
    seen="A large part of the step is dispatch and launch overhead that no more specific finding explains.",
    why="Python, the dispatcher and a kernel launch cost several microseconds per operator. When the work is as "
    "short as that, the hardware mostly waits.",
    fix="Do more per call, with a larger batch: the step will take about as long. On a GPU, CUDA graphs replay a "
    "whole step as one launch; torch.compile(mode='reduce-overhead') sets them up. On a CPU, torch.compile "
    "merges operators.",
    ignore="When the step is fast enough, or shapes change on every step so that nothing can be replayed.",
    remoteness=2,
    detect=detect,
)

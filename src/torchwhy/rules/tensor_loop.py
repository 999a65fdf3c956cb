import re
from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.replay import Change
from torchwhy.analysis.steps import step_of
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.arrays import NONE, distinct
from torchwhy.trace.intervals import Intervals
from torchwhy.wording import counted

MIN_TURNS = 24
MAX_BODY = 16
_FEEDS_ITSELF = re.compile(r"(\w+)[\w, ]*=(?!=)(?!\s*\1\s*[-+])(?!.*\bfor\b).*\b\1\b")  # as h = f(x, h), but for sums
_LAYERS = r"aten::(?:scaled_dot_product_attention|\w+_norm)"  # a model's layers repeat too


def detect(job: Job) -> Iterator[Sighting]:
    host = job.host
    calls = job.calls[(host.thread[job.calls] == job.events.main_thread) & (job.events.forward[job.calls] == NONE)]
    name, looped = host.name[calls], np.zeros(len(calls), dtype=bool)
    step = step_of(job.whole.steps, host.start[calls])
    indexes, unbinds = job.named(r"aten::(?:select|slice|index|narrow)")[calls], job.named("aten::unbind")[calls]
    layers, loops, turns = job.named(_LAYERS)[calls], list[tuple[int, int]](), 0
    for body in range(1, MAX_BODY + 1):
        again = (name[body:] == name[:-body]) & (step[body:] == step[:-body])  # The steps themselves repeat too.
        repeats = np.concatenate([[False], again & ~looped[body:], [False]])
        edges = np.flatnonzero(np.diff(repeats))
        long = edges[1::2] - edges[::2] >= (MIN_TURNS - 1) * body
        for first, stop in zip(edges[::2][long].tolist(), (edges[1::2][long] + body).tolist(), strict=True):
            by_row = indexes[first : first + body].any() or unbinds[max(first - 3, 0) : first].any()
            if by_row and not layers[first : first + body].any():
                looped[first:stop] = True
                opening = first
                while opening and unbinds[opening - 1]:  # one for each tensor in a zip
                    opening -= 1
                loops.append((calls[opening], calls[stop - 1]))
                turns += (stop - first) // body
    if not loops:
        return
    firsts, lasts = np.array(loops).T
    rows = job.with_backward(job.mask(calls[looped]))
    time = Intervals.union(host.start[firsts], host.end[lasts]).either(host.union(rows))
    if lines := job.whole.lines:
        # The loop's own line also frees the thousands of tensors that it made.
        own = lines.enclosing(host.thread[lasts], host.start[lasts])
        time = time.either(lines.union(own[own != NONE]).without(host.union(job.calls)))
    evidence = (
        f"{job.many(turns, 'turn')} of {counted(round(looped.sum() / turns), 'small operator')} "
        f"take {job.length(time)}."
    )
    at = job.at(calls[looped])
    if job.named(r"aten::\w+_cell")[calls[looped]].any():
        yield Sighting(
            title="A Python loop calls a recurrent cell for each position",
            evidence=evidence,
            fix="nn.GRU, nn.LSTM or nn.RNN on the whole sequence, if its inputs are known; or a larger batch",
            assumption="each turn needs the last one's result, so only a part of this time can go",
            stake_ms=job.ms(time.total) * job.unprofiled_rate,
            at=at,
        )
        return
    sites = filter(None, map(job.places.site, distinct(job.places.codes(at)[0]).tolist()))
    carries = any(_FEEDS_ITSELF.match(site.source) for site in sites)
    yield Sighting(
        evidence=evidence,
        fix="Apply the loop's body to the whole tensor at once"
        + "; or, if each turn needs the last one's result, torch.compile it" * carries,
        assumption="one call in place of each loop",
        change=Change(host=[(time.without(job.doing(Cause.COMPUTE)), (0.25, 0.02, 0))], unsynced=time)
        + job.faster(rows, (0.6, 0.2, 0.02) if job.on_gpu else (1, 0.5, 0.1)),
        at=at,
        confidence="low" if carries else "high",
    )


RULE = Rule(
    name="tensor-loop",
    title="A Python loop goes through a tensor row by row",
    cause=Cause.OVERHEAD,
    seen="The same few small operators, one of them indexing, repeat dozens of times in a row.",
    why="Each operator costs microseconds to call whatever its size. One call on the whole tensor does the same "
    "arithmetic.",
    fix="Write the loop's body once, on the whole tensor, with broadcasting or torch.vmap.",
    ignore="When each turn needs the last one's result, as in a recurrence. torch.compile can still help there.",
    detect=detect,
)

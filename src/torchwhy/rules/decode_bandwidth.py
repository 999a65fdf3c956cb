from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.weights import PRODUCTS, rows_and_weights
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.wording import duration, percent, size

MIN_SHARE = 0.5  # of the time per token, at the device's full bandwidth
MAX_SHARE = 1.0  # beyond this the weights come from a cache, and bandwidth is no limit


def detect(job: Job) -> Iterator[Sighting]:
    passes, bandwidth = job.whole.passes, job.peak.bandwidth
    if passes is None or not job.decoding or not bandwidth:
        return
    tokens = int(job.span.covers((passes.start + passes.end) // 2).sum())
    products = np.flatnonzero(job.outermost(job.named(PRODUCTS)))
    weights = rows_and_weights(job.host, products)[1]
    least_ms = job.ms(int(weights.sum()) / bandwidth)
    if tokens and MIN_SHARE <= least_ms / job.step_ms <= MAX_SHARE:
        each = weights.sum() / tokens
        yield Sighting(
            evidence=f"Each token reads {size(each)} of weights. At {bandwidth:,.0f} GB/s that "
            f"takes {duration(each / bandwidth / 1e6)}, {percent(least_ms / job.step_ms)} of its time.",
            fix="Decode more sequences at once, which costs little more; or store the weights in 8 or 4 bits",
            assumption="faster kernels cannot help, and the gain of smaller weights depends on how they are unpacked",
            stake_ms=least_ms / 2,
            at=job.at(products, weights),
            confidence="high",
        )


RULE = Rule(
    name="decode-bandwidth",
    title="Decoding runs at the limit of memory bandwidth",
    cause=Cause.COMPUTE,
    seen="Reading the weights once, at the device's full bandwidth, would take half or more of the time per token.",
    why="Every token needs every weight, and with a small batch does little arithmetic with each. The time per "
    "token is then set by the size of the model, and not by its kernels.",
    fix="Batch requests, since the weights are read once for all of them. Quantise the weights, or use speculative "
    "decoding to get several tokens from one pass.",
    ignore="When this latency is what you need: the device is being used as well as it can be.",
    detect=detect,
)

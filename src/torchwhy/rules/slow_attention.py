from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.replay import Change
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.arrays import FOREVER, NONE, take
from torchwhy.trace.intervals import Intervals

_PRODUCT = r"aten::(?:matmul|bmm|baddbmm|einsum)"
_BEFORE, _AFTER = 14, 8  # how many operators can lie between each product and the softmax


def detect(job: Job) -> Iterator[Sighting]:
    calls = job.calls[job.events.forward[job.calls] == NONE]
    products = np.flatnonzero(job.named(_PRODUCT)[calls])
    softmaxes = np.flatnonzero(job.named("aten::_?softmax")[calls])
    following = np.searchsorted(products, softmaxes)
    first, last = take(products, following - 1, -FOREVER), take(products, following, FOREVER)
    close = (softmaxes - first <= _BEFORE) & (last - softmaxes <= _AFTER)
    layers = np.append(0, np.cumsum(job.named(r"aten::(?:linear|addmm|conv\w+|\w+_norm)")[calls]))
    first, last = first[close], last[close]
    first, last = (edge[layers[last] == layers[first]] for edge in (first, last))
    written = job.mask(calls[Intervals.union(first, last + 1).covers(np.arange(len(calls)))])
    math_backend = job.named("aten::_scaled_dot_product_attention_math")
    rows = job.inside(job.with_backward(written | math_backend))
    if not rows.any():
        return
    multiplying = rows & job.named(r"aten::(?:bmm|mm|baddbmm)")
    operators = job.outermost(rows & job.named("aten::.*"))
    total, products_ns = job.cost(operators), job.cost(multiplying)
    of_products, of_rest = ((1.2, 0.7, 0.3), (0.25, 0.05, 0)) if job.on_gpu else ((1.4, 0.8, 0.4), (0.5, 0.12, 0.02))
    worst, expected, best = (
        min((a * products_ns + b * (total - products_ns)) / max(total, 1), 1)
        for a, b in zip(of_products, of_rest, strict=True)
    )
    by_hand = written.any()
    subject = "Hand-written attention" if by_hand else "The math backend of scaled_dot_product_attention"
    yield Sighting(
        evidence=f"{subject} takes {job.time(total)}.",
        fix="F.scaled_dot_product_attention(q, k, v), or attn_implementation='sdpa' in transformers"
        if by_hand
        else "Let it use a fused backend: 4-D float16 or bfloat16 inputs, and is_causal=True in place of a mask"
        if job.on_gpu
        else "Let it use the fused backend: 4-D inputs, and no attention dropout",
        assumption="one fused kernel",
        change=job.faster(operators, (worst, expected, best))
        + Change(host=[(job.dispatching(operators), (0.8, 0.4, 0.2))]),
        at=job.at(operators, job.work_ns[operators]),
    )


RULE = Rule(
    name="slow-attention",
    title="Attention runs as separate operators",
    cause=Cause.COMPUTE,
    seen="A matrix product, a softmax and another product in a row, or the math backend of "
    "scaled_dot_product_attention.",
    why="The score matrix grows with the square of the sequence, and each operator writes it to memory and reads "
    "it back. A fused kernel never stores it.",
    fix="Call torch.nn.functional.scaled_dot_product_attention, with is_causal=True in place of a mask. In "
    "transformers, pass attn_implementation='sdpa'. If it falls back to math, give it four-dimensional "
    "float16 or bfloat16 inputs.",
    ignore="When you need the attention weights themselves.",
    detect=detect,
)

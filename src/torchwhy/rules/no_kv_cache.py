from collections.abc import Iterator

import msgspec
import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.places import Spots
from torchwhy.analysis.weights import PRODUCTS, rows_and_weights
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.events import Events

# A product takes about as long to read its weights as to multiply this many rows: worst, expected and best.
BALANCE_ON_CPU, BALANCE_ON_GPU = (80, 25, 5), (300, 100, 20)


def by_shapes_alone(events: Events) -> Sighting | None:
    """Shapes show this fault even where the timings give no verdict."""
    passes = events.passes
    if passes is None or passes.source == "server" or passes.prefill.all() or passes.length[~passes.prefill].min() < 2:
        return None
    start, end, length = (column[~passes.prefill] for column in (passes.start, passes.end, passes.length))
    return Sighting(
        evidence=f"For each new token the model is given the whole sequence again, about {length.mean():,.0f} tokens.",
        fix="generate(..., use_cache=True); in a loop of your own, keep past_key_values and pass only the last token",
        assumption="the timings give no verdict",
        at=Spots(np.full(len(start), events.main_thread), (start + end) // 2, end - start),
        confidence="high",
        always=True,
    )


def detect(job: Job) -> Iterator[Sighting]:
    passes, seen = job.whole.passes, by_shapes_alone(job.whole)
    if passes is None or seen is None:
        return
    length, batch = float(passes.length[~passes.prefill].mean()), int(passes.batch[~passes.prefill].max())
    calls = job.mask(job.calls)
    products = np.flatnonzero(calls & job.named(PRODUCTS))
    # The head is often run on the last position alone already.
    calls[products[rows_and_weights(job.host, products)[0] == batch]] = False
    worst, expected, best = (
        (batch + balance) / (batch * length + balance) for balance in (BALANCE_ON_GPU if job.on_gpu else BALANCE_ON_CPU)
    )
    change = job.faster(calls, (worst, expected, best))
    yield msgspec.structs.replace(seen, assumption="a pass is given one token", change=change, at=job.at(calls))


RULE = Rule(
    name="no-kv-cache",
    title="Generation has no KV cache",
    cause=Cause.COMPUTE,
    seen="The input of each pass is the input of the last, and one token more.",
    why="The keys and values of earlier tokens do not change. Without a cache they are computed again for every "
    "token, so the time per token grows with the length of the text. A short text on a GPU hides this in its "
    "timings, but not in its shapes.",
    fix="With transformers, leave use_cache=True; gradient checkpointing and some saved configurations turn it off. "
    "In your own loop, keep each layer's keys and values, and pass only the newest token.",
    ignore="When the text stays very short, or the model attends in both directions.",
    claims=False,
    detect=detect,
)

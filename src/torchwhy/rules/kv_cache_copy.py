from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.arrays import distinct
from torchwhy.trace.shapes import decode_list


def detect(job: Job) -> Iterator[Sighting]:
    if not job.decoding:
        return
    host, joins = job.host, job.outermost(job.named("aten::(?:cat|concat)"))
    codes = [code for code in distinct(host.dims[joins]).tolist() if _appends_a_token(host.texts[code])]
    joins &= np.isin(host.dims, codes)
    if joins.any():
        yield Sighting(
            evidence=f"{job.many(joins.sum(), 'call')} of torch.cat {job.each_step} add one token each, "
            f"and take {job.time(job.cost(joins))}.",
            fix="generate(..., cache_implementation='static'); or allocate the cache once, and write into it",
            assumption="the cache is written in place, and attention reads no more of it",
            change=job.faster(joins, (0.9, 0.2, 0.05)),
            at=job.at(joins),
        )


def _appends_a_token(dims: bytes) -> bool:
    match decode_list(dims):
        case [[[_, _, _, *_] as cache, [_, _, _, *_] as token], *_] if len(cache) == len(token):
            return [new for old, new in zip(cache, token, strict=True) if old != new] == [1]
    return False


RULE = Rule(
    name="kv-cache-copy",
    title="The KV cache is copied for every token",
    cause=Cause.COMPUTE,
    seen="In each pass of decoding, torch.cat joins a long tensor and one that is one token long.",
    why="torch.cat makes a new tensor. To add one token, it reads and writes the whole cache of every layer.",
    fix="Allocate the cache for the longest sequence and write each token into it, as transformers' static cache "
    "does. Fixed shapes also let torch.compile use CUDA graphs.",
    ignore="When sequences are far shorter than their limit: attention over a static cache can then cost more.",
    detect=detect,
)

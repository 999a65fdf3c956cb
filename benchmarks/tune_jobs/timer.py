"""A plain timer. Without TIMED_SECONDS in the environment, the loop is endless."""

import itertools
import os
import time

import torch

WARM_UP_STEPS = 24


def timed(batches=None):
    seconds = float(os.environ.get("TIMED_SECONDS", "inf"))
    for step, batch in enumerate(itertools.count() if batches is None else batches, -WARM_UP_STEPS):
        if step == 0:
            start = _now()
        elif step > 0 and step % 8 == 0 and time.perf_counter() - start > seconds:
            print((_now() - start) / step * 1000)
            return
        yield batch


def _now():
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()

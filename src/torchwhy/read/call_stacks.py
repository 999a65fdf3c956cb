"""Turns the per-operator "Call stack" of 2021-2022 traces into Python frames like today's."""

import numpy as np

from torchwhy.read.batch import interner
from torchwhy.read.repair import restore_backslashes
from torchwhy.trace import nesting
from torchwhy.trace.arrays import Ints, distinct
from torchwhy.trace.columns import HostEvents, Spans
from torchwhy.trace.shapes import decode_or


def frames_from_call_stacks(host: HostEvents, stack: Ints) -> Spans:
    """A frame spans each run of consecutive operators whose stacks agree down to it."""
    rows = np.flatnonzero(nesting.outermost(host.parent, host.is_operator & (stack > 0)) if stack.any() else [])
    names: dict[str, int] = interner()
    chains = {code: [names[frame] for frame in _parse(host.texts[code])] for code in distinct(stack[rows]).tolist()}
    frames: list[list[int]] = []
    still_open: list[list[int]] = []
    columns = (column[rows].tolist() for column in (stack, host.thread, host.start, host.end))
    for code, thread, start, end in zip(*columns, strict=True):
        shared = 0
        for frame, name in zip(still_open, chains[code], strict=False):
            if frame[:2] != [name, thread]:
                break
            frame[3], shared = end, shared + 1
        still_open[shared:] = [[name, thread, start, end] for name in chains[code][shared:]]
        frames += still_open[shared:]
    return Spans.ordered(list(names), *np.array(frames, dtype=np.int64).reshape(-1, 4).T)


def _parse(text: bytes) -> list[str]:
    return [frame for frame in reversed(restore_backslashes(decode_or("", text)).split(";")) if frame]

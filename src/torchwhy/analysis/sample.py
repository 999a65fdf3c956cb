"""A few steps that stand for the rest. The rules look at these, so their cost does not grow with the trace."""

from collections.abc import Sequence

import msgspec
import numpy as np

from torchwhy.analysis.account import Account
from torchwhy.analysis.causes import Cause
from torchwhy.trace.arrays import runs
from torchwhy.trace.events import Events

USUAL_EVENTS, MAX_EVENTS = 25_000, 200_000
NOTABLE_SHARE = 0.03
UNLIKE_SHARE = 0.12  # of the step, summed over the causes
OCCASIONAL = (Cause.INPUT, Cause.HOST, Cause.STARTUP)  # the causes that often come in a few steps only


class Sample(msgspec.Struct, frozen=True):
    steps: slice
    start: int  # on the host
    end: int
    uneven: Sequence[Cause]  # the causes of which it may hold more or less than their share

    @property
    def count(self) -> int:
        return int(self.steps.stop - self.steps.start)


def choose_sample(events: Events, account: Account) -> Sample:
    """The run of counted steps that is most like their mean. It is longer where some steps are unlike the rest."""
    steps = events.steps
    stretches = [part for key, part in runs(np.where(account.counted, steps.window, -1)) if key >= 0]
    usual, most = (
        min(max(1, budget * len(steps) // max(len(events.host) + len(events.device), 1)), max(map(_length, stretches)))
        for budget in (USUAL_EVENTS, MAX_EVENTS)
    )
    size, uneven = usual, list(OCCASIONAL)
    first, is_alike = _most_alike(account, stretches, size, uneven)
    while not is_alike and size < most:
        size = min(2 * size, most)
        first, is_alike = _most_alike(account, stretches, size, uneven)
    if not is_alike:
        uneven += [Cause.COMPUTE, Cause.OVERHEAD]
        first, _ = _most_alike(account, stretches, size, uneven)
    last = first + size - 1
    follows = last + 1 < len(steps) and steps.window[last + 1] == steps.window[last]
    end = int(steps.start[last + 1] if follows else steps.end[last])
    if steps.source == "window":
        end = min(end, events.host_end)  # a window runs on until the device has finished
    return Sample(slice(first, last + 1), int(steps.start[first]), max(end, int(steps.start[first]) + 1), uneven)


def _length(part: slice) -> int:
    return int(part.stop - part.start)


def _most_alike(account: Account, stretches: list[slice], size: int, uneven: list[Cause]) -> tuple[int, bool]:
    """The first step of the best run of this size, and whether it is near enough to the mean."""
    by_step = account.by_step
    firsts = np.concatenate([np.arange(part.start, part.stop - size + 1) for part in stretches])
    running = np.vstack([np.zeros_like(by_step[:1]), np.cumsum(by_step, axis=0)])
    means, wanted = (running[firsts + size] - running[firsts]) / size, by_step[account.counted].mean(axis=0)
    # A rare stall must be in the sample to be found, although the sample then has more than its share of it.
    missed = ((means < wanted / 2) & (wanted > NOTABLE_SHARE * wanted.sum()))[:, uneven].sum(axis=1)
    distance = np.abs(means - wanted).sum(axis=1)
    best = np.lexsort((distance, missed))[0]
    return int(firsts[best]), bool(distance[best] <= UNLIKE_SHARE * wanted.sum())

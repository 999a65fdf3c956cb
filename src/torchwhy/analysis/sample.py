"""A few steps that stand for the rest. The rules look at these, so their cost does not grow with the trace."""

import msgspec
import numpy as np

from torchwhy.analysis.account import Account
from torchwhy.analysis.causes import Cause
from torchwhy.trace.arrays import runs
from torchwhy.trace.events import Events

MAX_EVENTS = 25_000
NOTABLE_SHARE = 0.03
OCCASIONAL = (Cause.INPUT, Cause.HOST, Cause.STARTUP)  # the causes that can come in a few steps only


class Sample(msgspec.Struct, frozen=True):
    steps: slice
    start: int  # on the host
    end: int

    @property
    def count(self) -> int:
        return int(self.steps.stop - self.steps.start)


def choose_sample(events: Events, account: Account) -> Sample:
    """The run of counted steps, within the budget, whose ledger is most like the mean of them all."""
    steps, by_step = events.steps, account.by_step
    affordable = max(1, MAX_EVENTS * len(steps) // max(len(events.host) + len(events.device), 1))
    stretches = [part for key, part in runs(np.where(account.counted, steps.window, -1)) if key >= 0]
    size = min(affordable, max(part.stop - part.start for part in stretches))
    firsts = np.concatenate([np.arange(part.start, part.stop - size + 1) for part in stretches])
    running = np.vstack([np.zeros_like(by_step[:1]), np.cumsum(by_step, axis=0)])
    means, wanted = (running[firsts + size] - running[firsts]) / size, by_step[account.counted].mean(axis=0)
    # A rare stall must be in the sample to be found, although the sample then has more than its share of it.
    missed = ((means < wanted / 2) & (wanted > NOTABLE_SHARE * wanted.sum()))[:, list(OCCASIONAL)].sum(axis=1)
    first = int(firsts[np.lexsort((np.abs(means - wanted).sum(axis=1), missed))[0]])
    last = first + size - 1
    follows = last + 1 < len(steps) and steps.window[last + 1] == steps.window[last]
    end = int(steps.start[last + 1] if follows else steps.end[last])
    if steps.source == "window":
        end = min(end, events.host_end)  # a window runs on until the device has finished
    return Sample(slice(first, last + 1), int(steps.start[first]), max(end, int(steps.start[first]) + 1))

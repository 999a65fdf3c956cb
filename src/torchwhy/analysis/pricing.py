"""Turns a change into milliseconds of the reported step."""

import numpy as np

from torchwhy.analysis.account import Account
from torchwhy.analysis.causes import Cause
from torchwhy.analysis.dependencies import find_dependencies
from torchwhy.analysis.distortion import Fit
from torchwhy.analysis.replay import Change, Outlook, Replay
from torchwhy.analysis.sample import Sample
from torchwhy.trace.arrays import Floats
from torchwhy.trace.events import Events

LEAST_DISPATCH_RATE = 0.2
_SEARCH_ROUNDS = 7


class Pricer:
    def __init__(self, events: Events, account: Account, sample: Sample, fit: Fit, ledger_ms: Floats) -> None:
        links = find_dependencies(events, np.flatnonzero(events.device.device == account.device))
        loops = events.steps.source != "window"
        self._replay = replay = Replay(links, account.segments.activity, sample.start, sample.end, sample.count, loops)
        self.work = np.sort(replay.rows)
        sampled_ms = account.by_step[sample.steps].mean(axis=0) * fit.factors / 1e6
        if account.device is None:
            replay.rates = np.where(account.by_step[sample.steps].any(axis=0), fit.factors, 1)
        elif (fit.factors != 1).any():
            self._remove_profiler(sampled_ms.sum() * 1e6)
        self._unseen = ledger_ms.sum() / (ledger_ms.sum() - fit.unexplained_ns / 1e6)
        self._base_ns = max(replay.step_ns(Change()), 1)
        self._ms_per_ns = sampled_ms.sum() / self._base_ns
        # A stall that comes every few steps can be over or under its true share in the sample.
        self._correction = np.ones(len(Cause))
        for cause in sample.uneven:
            if sampled_ms[cause] > 0.02 * sampled_ms.sum():
                self._correction[cause] = ledger_ms[cause] / sampled_ms[cause]

    def rate(self, cause: Cause) -> float:
        """From the sample's profiled time of this cause to its mean in the reported step."""
        return float(self._replay.rates[cause] * self._correction[cause])

    def saved_ns(self, change: Change, outlook: Outlook = Outlook.EXPECTED) -> float:
        """In each step of the sample."""
        return max(self._base_ns - self._replay.step_ns(change, outlook), 0)

    def gain_ms(self, change: Change, outlook: Outlook, cause: Cause) -> float:
        # Time that only the unprofiled steps took may be more of the same.
        unseen = self._unseen if outlook is Outlook.BEST else 1
        return float(self.saved_ns(change, outlook) * self._ms_per_ns * self._correction[cause] * unseen)

    def _remove_profiler(self, target_ns: float) -> None:
        """The profiler slows dispatch, hidden or not. Find the speed of it that gives the unprofiled step."""
        rates, low, high = self._replay.rates, LEAST_DISPATCH_RATE, 1.0
        rates[Cause.PROFILER] = 0
        rates[Cause.OVERHEAD] = low
        # A job that the device bounds has the same step at any speed, and then keeps the slowest that fits.
        target_ns = max(target_ns, self._replay.step_ns(Change())) * 1.01
        for _ in range(_SEARCH_ROUNDS):
            rates[Cause.OVERHEAD] = middle = (low + high) / 2
            low, high = (middle, high) if self._replay.step_ns(Change()) <= target_ns else (low, middle)
        rates[Cause.OVERHEAD] = low

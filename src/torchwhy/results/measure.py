"""The ledger in milliseconds per step, with its verdict. The profiler is taken out where a run tells how."""

from typing import Any, Literal, SupportsFloat

import msgspec
import numpy as np

from torchwhy.analysis.account import Account, account_for
from torchwhy.analysis.causes import Cause
from torchwhy.analysis.distortion import Fit, fit_to_baseline
from torchwhy.analysis.scope import Scope
from torchwhy.results.explanation import Spread, Verdict
from torchwhy.results.verdict import judge
from torchwhy.trace.arrays import Floats, median
from torchwhy.trace.events import Events
from torchwhy.trace.kinds import Keyed
from torchwhy.trace.run import Run

NS_PER_MS = 1e6
MAX_HOST_LEAD = 0.05  # of the baseline; a host that ends further ahead of the device did not time its steps


class Measured(msgspec.Struct, frozen=True):
    account: Account
    fit: Fit
    basis: Literal["unprofiled", "profiled", "window"]
    step_ms: Floats  # of each profiled step
    spread: Spread
    scale: Floats  # from a cause's nanoseconds in the counted steps to milliseconds per step
    ledger: Floats
    verdict: Verdict
    summary: str


def measure(events: Events, scope: Scope) -> Measured:
    account = account_for(events, scope)
    step_ms = account.by_step.sum(axis=1) / NS_PER_MS
    basis: Any = "window" if events.steps.source == "window" else "profiled"
    fit, spread = Fit(np.ones(len(Cause))), _spread(step_ms[account.counted])
    run = events.run
    if run and run.baseline_ns and run.baseline_total_ns and scope.steps is None:
        fit = fit_to_baseline(events, account, run.baseline_total_ns / len(run.baseline_ns))
        basis, spread = "unprofiled", _baseline_spread(run, account)
    scale = fit.factors / (account.counted.sum() * NS_PER_MS)
    ledger = account.by_step[account.counted].sum(axis=0) * scale
    ledger[Cause.UNATTRIBUTED] += fit.unexplained_ns / NS_PER_MS
    return Measured(account, fit, basis, step_ms, spread, scale, ledger, *judge(events, account, ledger, fit))


def rounded(ms: SupportsFloat) -> float:
    return round(float(ms), 12)


def keyed(kind: type[Keyed], values: Floats) -> dict[Any, float]:
    return {member.key: ms for member in kind if (ms := rounded(values[member])) > 0}


def _spread(step_ms: Floats) -> Spread:
    return Spread(len(step_ms), median(step_ms), float(step_ms.min()), float(step_ms.max()))


def _baseline_spread(run: Run, account: Account) -> Spread:
    step_ms = np.array(run.baseline_ns) / NS_PER_MS
    ran_ahead = sum(run.baseline_ns) < (1 - MAX_HOST_LEAD) * (run.baseline_total_ns or 0)
    if account.device is not None and (ran_ahead or step_ms[0] < median(step_ms) / 2):
        return Spread(len(step_ms), None, None, None)
    return _spread(step_ms)

"""The profiled steps as bars, split by cause."""

import msgspec
import numpy as np

from torchwhy.analysis.account import Account
from torchwhy.analysis.causes import Cause
from torchwhy.analysis.steps import Status
from torchwhy.trace.events import Events

MAX_BARS = 80


class StepBar(msgspec.Struct, frozen=True):
    """One step; where there are too many, the slowest of a few in a row."""

    number: int
    start: int
    end: int
    ms: float
    ledger_ms: list[tuple[str, float]]
    status: str
    counted: bool


def step_bars(events: Events, account: Account) -> list[StepBar]:
    if events.steps.source == "window":
        return []
    asked, ms = np.flatnonzero(account.status != Status.SKIPPED), account.by_step / 1e6
    slowest = [int(part[ms[part].sum(axis=1).argmax()]) for part in np.array_split(asked, min(len(asked), MAX_BARS))]
    return [
        StepBar(
            int(events.steps.number[step]),
            int(min(account.bounds.start[step], events.steps.start[step])),
            int(account.bounds.end[step]),
            float(ms[step].sum()),
            [(cause.key, float(ms[step, cause])) for cause in Cause if ms[step, cause]],
            Status(account.status[step]).key,
            bool(account.counted[step]),
        )
        for step in slowest
    ]

"""Puts an explanation together from the account of a trace."""

from typing import Any, cast

import numpy as np

from torchwhy.analysis.account import Account, account_for
from torchwhy.analysis.causes import Cause, Phase
from torchwhy.analysis.scope import Scope
from torchwhy.analysis.steps import Status
from torchwhy.results import explanation as answer
from torchwhy.results.caveats import caveats
from torchwhy.results.summary import judge
from torchwhy.trace.arrays import Floats, median
from torchwhy.trace.events import Events

NS_PER_MS = 1e6


def explain_events(events: Events, scope: Scope) -> answer.Explanation:
    account = account_for(events, scope)
    count = int(account.counted.sum())
    profiled = account.by_step[account.counted].sum(axis=0) / (count * NS_PER_MS)
    ledger = profiled
    step_ms = account.by_step.sum(axis=1) / NS_PER_MS
    # Turns nanoseconds of each cause over the counted steps into milliseconds per step.
    scale = np.full(len(Cause), 1 / (count * NS_PER_MS))
    subject = _subject(events, account)
    verdict, summary = judge(events, account, ledger)
    steps = zip(
        events.steps.number.tolist(),
        step_ms.tolist(),
        account.status.tolist(),
        account.counted.tolist(),
        strict=True,
    )
    totals = events.totals
    return answer.Explanation(
        verdict=verdict,
        summary=summary,
        step_ms=float(ledger.sum()),
        step_basis="window" if events.steps.source == "window" else "profiled",
        profiled_step_ms=float(profiled.sum()),
        spread=_spread(step_ms[account.counted]),
        ledger_ms=_keyed(Cause, ledger),
        phases_ms={} if account.by_phase is None else _keyed(Phase, account.by_phase @ scale),
        regions=[
            answer.Region(r.name, r.calls / count, float(r.ns_by_cause @ scale), _keyed(Cause, r.ns_by_cause * scale))
            for r in account.regions
        ],
        findings=[],
        subject=subject,
        device=answer.DeviceSummary(totals.events, totals.busy_ns / NS_PER_MS) if totals else None,
        ranks=answer.Ranks(len(events.ranks), None) if len(events.ranks) > 1 else None,
        step_source=cast(Any, events.steps.source),
        steps=[
            answer.Step(number, ms, cast(Any, Status(status).key), counted) for number, ms, status, counted in steps
        ],
        health=[*events.health, *caveats(events, account, scope)],
    )


def _keyed(kind: type[Cause] | type[Phase], values: Floats) -> dict[Any, float]:
    return {member.key: float(values[member]) for member in kind if values[member] > 0}


def _spread(step_ms: Floats) -> answer.Spread:
    return answer.Spread(len(step_ms), median(step_ms), float(step_ms.min()), float(step_ms.max()))


def _subject(events: Events, account: Account) -> answer.Subject:
    if account.device is None:
        return answer.Subject(events.rank, None, "an unrecorded device" if account.unseen_device else "the CPU")
    # ROCm numbers its devices one way in the events and another in the list, which is harmless if all are alike.
    names = set(events.device_names.values())
    name = names.pop() if len(names) == 1 else events.device_names.get(account.device)
    return answer.Subject(events.rank, account.device, name or "the device")

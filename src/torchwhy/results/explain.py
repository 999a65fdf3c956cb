"""Puts an explanation together from the account of a trace."""

from typing import Any, SupportsFloat, cast

import msgspec
import numpy as np

from torchwhy.analysis.account import Account, account_for
from torchwhy.analysis.causes import Cause, Phase
from torchwhy.analysis.distortion import Fit, fit_to_baseline
from torchwhy.analysis.evidence import has_one_launcher
from torchwhy.analysis.places import Spots
from torchwhy.analysis.scope import Scope
from torchwhy.analysis.steps import Status
from torchwhy.results import explanation as answer
from torchwhy.results.caveats import baseline_notes, caveats
from torchwhy.results.findings import Advice, advise
from torchwhy.results.machine import Machine
from torchwhy.results.summary import judge
from torchwhy.trace.arrays import Floats, distinct, median
from torchwhy.trace.events import Events
from torchwhy.trace.run import Run

NS_PER_MS = 1e6
MS_PER_HOUR = 3.6e6
MAX_HOST_LEAD = 0.05  # of the baseline; a host that ends further ahead of the device did not time its steps


class Examined(msgspec.Struct, frozen=True):
    """An explanation, and what it was drawn from."""

    events: Events
    account: Account
    explanation: answer.Explanation
    spots: list[Spots | None]  # the evidence of each finding


def examine(events: Events, scope: Scope, machine: Machine) -> Examined:
    account = account_for(events, scope)
    count = int(account.counted.sum())
    profiled_ns = account.by_step[account.counted].sum(axis=0)
    step_ms = account.by_step.sum(axis=1) / NS_PER_MS
    basis: Any = "window" if events.steps.source == "window" else "profiled"
    fit, spread = Fit(np.ones(len(Cause))), _spread(step_ms[account.counted])
    run = events.run
    if run and run.baseline_ns and run.baseline_total_ns and scope.steps is None:
        fit = fit_to_baseline(events, account, run.baseline_total_ns / len(run.baseline_ns))
        basis, spread = "unprofiled", _baseline_spread(run, account)

    scale = fit.factors / (count * NS_PER_MS)  # from a cause's nanoseconds in the counted steps to ms per step
    ledger = profiled_ns * scale
    ledger[Cause.UNATTRIBUTED] += fit.unexplained_ns / NS_PER_MS
    phases = np.zeros(len(Phase))
    if account.by_phase is not None:
        phases += account.by_phase @ scale
        phases[Phase.OTHER] += fit.unexplained_ns / NS_PER_MS
    verdict, summary = judge(events, account, ledger, fit)
    totals, subject, advice = events.totals, _subject(events, account), Advice()
    if verdict != "unknown" and has_one_launcher(events):
        advice = advise(events, account, fit, ledger, Cause[verdict.upper()], subject.name, machine.peak(subject.name))

    def expense(per_device_hour: float | None) -> answer.Expense | None:
        if per_device_hour is None:
            return None
        devices = max(len(distinct(events.device.device)), 1) * max(events.world_size, len(events.ranks))
        per_ms = per_device_hour * devices * 1e6 / MS_PER_HOUR
        savings = [None if each.gain_ms is None else each.gain_ms * per_ms for each in advice.findings]
        return answer.Expense(float(ledger.sum()) * per_ms, savings)

    explanation = answer.Explanation(
        verdict=verdict,
        summary=summary,
        step_ms=_rounded(ledger.sum()),
        step_basis=basis,
        profiled_step_ms=_rounded(profiled_ns.sum() / (count * NS_PER_MS)),
        spread=spread,
        ledger_ms=_keyed(Cause, ledger),
        phases_ms=_keyed(Phase, phases),
        regions=[
            answer.Region(r.name, r.calls / count, _rounded(r.ns_by_cause @ scale), by_cause)
            for r in account.regions
            if (by_cause := _keyed(Cause, r.ns_by_cause * scale))
        ],
        findings=advice.findings,
        folded=advice.folded,
        hotspots=advice.hotspots,
        efficiency=advice.efficiency,
        money=expense(machine.price),
        energy_kwh=expense(machine.watts and machine.watts / 1000),
        subject=subject,
        device=answer.DeviceSummary(totals.events, totals.busy_ns / NS_PER_MS) if totals else None,
        ranks=answer.Ranks(len(events.ranks), None) if len(events.ranks) > 1 else None,
        step_source=cast(Any, events.steps.source),
        steps=_steps(events, account, step_ms),
        health=[*events.health, *caveats(events, account, scope), *baseline_notes(fit, ledger.sum())],
    )
    return Examined(events, account, explanation, advice.spots)


def _rounded(ms: SupportsFloat) -> float:
    return round(float(ms), 12)


def _keyed(kind: type[Cause] | type[Phase], values: Floats) -> dict[Any, float]:
    return {member.key: ms for member in kind if (ms := _rounded(values[member])) > 0}


def _steps(events: Events, account: Account, step_ms: Floats) -> list[answer.Step]:
    keys: list[Any] = [status.key for status in Status]
    columns = (column.tolist() for column in (events.steps.number, step_ms, account.status, account.counted))
    return [
        answer.Step(number, ms, keys[status], counted) for number, ms, status, counted in zip(*columns, strict=True)
    ]


def _spread(step_ms: Floats) -> answer.Spread:
    return answer.Spread(len(step_ms), median(step_ms), float(step_ms.min()), float(step_ms.max()))


def _baseline_spread(run: Run, account: Account) -> answer.Spread:
    step_ms = np.array(run.baseline_ns) / NS_PER_MS
    ran_ahead = sum(run.baseline_ns) < (1 - MAX_HOST_LEAD) * (run.baseline_total_ns or 0)
    if account.device is not None and (ran_ahead or step_ms[0] < median(step_ms) / 2):
        return answer.Spread(len(step_ms), None, None, None)
    return _spread(step_ms)


def _subject(events: Events, account: Account) -> answer.Subject:
    if account.device is None:
        return answer.Subject(events.rank, None, "an unrecorded device" if account.unseen_device else "the CPU")
    return answer.Subject(events.rank, account.device, events.device_name(account.device) or "the device")

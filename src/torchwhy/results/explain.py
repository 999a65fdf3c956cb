"""Puts an explanation together from the account of a trace."""

from typing import TYPE_CHECKING, Any, cast

import msgspec

from torchwhy.analysis.account import Account
from torchwhy.analysis.causes import Cause, Phase
from torchwhy.analysis.evidence import has_one_launcher
from torchwhy.analysis.heap import Heap, heap_of
from torchwhy.analysis.money import cost_per_million
from torchwhy.analysis.places import Spots
from torchwhy.analysis.scope import Scope
from torchwhy.analysis.steps import Status
from torchwhy.read.rank_readers import RankReaders
from torchwhy.results import explanation as answer
from torchwhy.results.caveats import baseline_notes, caveats
from torchwhy.results.communication import communication_of
from torchwhy.results.findings import advise, advise_without_timings
from torchwhy.results.generation import generation_of
from torchwhy.results.machine import Machine
from torchwhy.results.measure import NS_PER_MS, Measured, keyed, measure, rounded
from torchwhy.results.memory import failure_of, memory_findings, memory_of, memory_sentence
from torchwhy.trace.arrays import distinct
from torchwhy.trace.events import Events

if TYPE_CHECKING:
    from torchwhy.results.ranks import RankComparison


class Examined(msgspec.Struct, frozen=True):
    """An explanation, and what it was drawn from."""

    events: Events
    account: Account | None  # None for an input with no timings
    explanation: answer.Explanation
    spots: list[Spots | None]  # the evidence of each finding
    heap: Heap | None
    scope: Scope
    machine: Machine
    # Where several ranks were compared, the rest is about a typical one.
    ranks: "RankComparison | None" = None
    job: RankReaders | None = None


def examine(events: Events, scope: Scope, machine: Machine) -> Examined:
    heap = heap_of(events, scope)
    of_memory = memory_findings(heap) if heap else []
    if not events.has_timings:
        return Examined(
            events, None, _memory_only(events, heap, of_memory), [None] * len(of_memory), heap, scope, machine
        )
    measured = measure(events, scope)
    account, ledger, scale = measured.account, measured.ledger, measured.scale
    totals, subject = events.totals, _subject(events, account)
    if measured.verdict != "unknown" and has_one_launcher(events):
        verdict = Cause[measured.verdict.upper()]
        advice = advise(events, account, measured.fit, ledger, verdict, subject.name, machine.peak(subject.name))
    else:
        advice = advise_without_timings(events)
    findings = [*advice.findings, *of_memory]
    devices = max(len(distinct(events.device.device)), 1) * max(events.world_size, len(events.ranks))

    def expense(per_device_hour: float | None) -> answer.Expense | None:
        if per_device_hour is None:
            return None
        step_ms = float(ledger.sum())
        return answer.Expense.of(cost_per_million(step_ms, per_device_hour * devices), step_ms, findings)

    explanation = answer.Explanation(
        verdict=measured.verdict,
        summary=measured.summary,
        step_ms=rounded(ledger.sum()),
        step_basis=measured.basis,
        profiled_step_ms=rounded(measured.step_ms[account.counted].mean()),
        spread=measured.spread,
        ledger_ms=keyed(Cause, ledger),
        phases_ms=_phases(measured),
        regions=[
            answer.Region(r.name, r.calls / int(account.counted.sum()), rounded(r.ns_by_cause @ scale), by_cause)
            for r in account.regions
            if (by_cause := keyed(Cause, r.ns_by_cause * scale))
        ],
        findings=findings,
        folded=advice.folded,
        hotspots=advice.hotspots,
        efficiency=advice.efficiency,
        communication=communication_of(events, measured),
        memory=memory_of(heap) if heap else None,
        out_of_memory=failure_of(events),
        generation=generation_of(events, scope, machine.price and machine.price * devices),
        money=expense(machine.price),
        energy_kwh=expense(machine.watts and machine.watts / 1000),
        subject=subject,
        device=answer.DeviceSummary(totals.events, totals.busy_ns / NS_PER_MS) if totals else None,
        ranks=answer.Ranks(len(events.ranks), None) if len(events.ranks) > 1 else None,
        step_source=cast(Any, events.steps.source),
        steps=_steps(events, measured),
        health=[*events.health, *caveats(events, account, scope), *baseline_notes(measured.fit, ledger.sum())],
    )
    return Examined(events, account, explanation, [*advice.spots, *[None] * len(of_memory)], heap, scope, machine)


def _memory_only(events: Events, heap: Heap | None, findings: list[answer.Finding]) -> answer.Explanation:
    memory, failure = memory_of(heap) if heap else None, failure_of(events)
    device = memory.device if memory else failure.device if failure else None
    return answer.Explanation(
        verdict="unknown",
        summary=memory_sentence(memory) if memory else "The job ran out of memory before it could be timed.",
        step_ms=0,
        step_basis="window",
        profiled_step_ms=0,
        spread=answer.Spread(0, None, None, None),
        ledger_ms={},
        phases_ms={},
        regions=[],
        findings=findings,
        folded=[],
        hotspots=[],
        efficiency=None,
        memory=memory,
        out_of_memory=failure,
        money=None,
        energy_kwh=None,
        subject=answer.Subject(events.rank, device, "the CPU" if device is None else "the device"),
        device=None,
        ranks=None,
        step_source="window",
        steps=[],
        health=events.health,
    )


def _phases(measured: Measured) -> dict[Any, float]:
    if measured.account.by_phase is None:
        return {}
    phases = measured.account.by_phase @ measured.scale
    phases[Phase.OTHER] += measured.fit.unexplained_ns / NS_PER_MS
    return keyed(Phase, phases)


def _steps(events: Events, measured: Measured) -> list[answer.Step]:
    keys: list[Any] = [status.key for status in Status]
    account = measured.account
    columns = (each.tolist() for each in (events.steps.number, measured.step_ms, account.status, account.counted))
    return [
        answer.Step(number, ms, keys[status], counted) for number, ms, status, counted in zip(*columns, strict=True)
    ]


def _subject(events: Events, account: Account) -> answer.Subject:
    if account.device is None:
        return answer.Subject(events.rank, None, "an unrecorded device" if account.unseen_device else "the CPU")
    return answer.Subject(events.rank, account.device, events.device_name(account.device) or "the device")

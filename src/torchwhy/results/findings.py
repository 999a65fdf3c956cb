"""The findings, hotspots and efficiency of an explanation."""

from collections import Counter
from heapq import nsmallest
from typing import Any, cast

import msgspec
import numpy as np

from torchwhy.analysis.account import Account
from torchwhy.analysis.causes import Cause
from torchwhy.analysis.distortion import Fit
from torchwhy.analysis.peaks import Peak
from torchwhy.analysis.places import Places, Spots
from torchwhy.analysis.pricing import Pricer
from torchwhy.analysis.roofline import operator_rates
from torchwhy.analysis.sample import choose_sample
from torchwhy.knowledge.kernels import short_name
from torchwhy.results import explanation as answer
from torchwhy.results.places import where_of
from torchwhy.rules import no_kv_cache
from torchwhy.rules.engine import Priced, diagnose
from torchwhy.rules.job import Job
from torchwhy.trace import nesting
from torchwhy.trace.arrays import NONE, Floats, number_rows, sum_by, take
from torchwhy.trace.events import Events
from torchwhy.trace.kinds import Work

MAX_HOTSPOTS = 5


class Advice(msgspec.Struct, frozen=True):
    findings: list[answer.Finding] = []
    folded: list[str] = []
    hotspots: list[answer.Hotspot] = []
    efficiency: answer.Efficiency | None = None
    spots: list[Spots | None] = []  # the evidence of each finding


def advise(events: Events, account: Account, fit: Fit, ledger: Floats, verdict: Cause, name: str, peak: Peak) -> Advice:
    sample = choose_sample(events, account)
    pricer = Pricer(events, account, sample, fit, ledger)
    job = Job(events, account, sample, pricer.work, ledger, verdict, name, peak)
    diagnosis = diagnose(job, pricer)
    return Advice(
        findings=[_finding(each) for each in diagnosis.findings],
        folded=list(dict.fromkeys(each.rule.name for each in diagnosis.folded)),
        hotspots=_hotspots(job) if verdict is Cause.COMPUTE else [],
        efficiency=_efficiency(job, peak),
        spots=[each.sighting.at for each in diagnosis.findings],
    )


def advise_without_timings(events: Events) -> Advice:
    if (seen := no_kv_cache.by_shapes_alone(events)) is None:
        return Advice()
    place = Places(events).heaviest(seen.at) if seen.at else None
    return Advice(findings=[_finding(Priced(no_kv_cache.RULE, seen, None, place=place))], spots=[seen.at])


def _finding(found: Priced) -> answer.Finding:
    sighting, gain, place = found.sighting, found.gain_ms, found.place
    return answer.Finding(
        rule=found.rule.name,
        cause=cast(Any, found.cause.key),
        title=sighting.title or found.rule.title,
        gain_ms=gain[1] if gain else None,
        gain_range_ms=(gain[0], gain[2]) if gain else None,
        confidence=sighting.confidence,
        where=where_of(place.site) if place else None,
        module=place.module if place else None,
        evidence=sighting.evidence,
        fix=sighting.fix,
        assumption=sighting.assumption,
    )


def _hotspots(job: Job) -> list[answer.Hotspot]:
    """Compute by operator, line and module. Backward work counts for its forward operator."""
    host, device = job.host, job.device
    called = nesting.nearest(host.parent, job.outermost(job.named("aten::.*") & job.events.on_main_crew))
    if job.on_gpu:
        work = (device.work != Work.COLLECTIVE) & (device.work != Work.TRANSFER) & (device.launch != NONE)
        rows, ns, kernel = device.launch[work], device.duration[work], device.name[work]
    else:
        rows = np.flatnonzero(job.outermost(job.named("aten::.*|## Call Compiled.*") & job.events.on_main_crew))
        ns, kernel = job.doing(Cause.COMPUTE).overlap(host.start[rows], host.end[rows]), np.full(len(rows), NONE)
    forward = take(called, job.events.forward[rows])
    operator = take(host.name, np.where(forward == NONE, called[rows], forward))
    columns = operator, np.where(operator == NONE, kernel, NONE), *job.places.codes(job.at(rows))
    modules, (number, example) = job.places.module_groups(columns[-1]), number_rows(*columns)
    totals: Counter[tuple[str, int, str | None]] = Counter()
    figures = (*(column[example] for column in columns), sum_by(number, ns, len(example)))
    for code, bare, line, owner, time in zip(*(column.tolist() for column in figures), strict=True):
        name = host.names[code] if code != NONE else "compiled code" if bare == NONE else short_name(device.names[bare])
        totals[name, line, modules.get(owner)] += time
    scale = job.ledger_ms[Cause.COMPUTE] / max(int(ns.sum()), 1)
    top = nsmallest(MAX_HOTSPOTS, totals.items(), key=lambda entry: (-entry[1], entry[0][:2]))
    return [
        answer.Hotspot(name, float(time * scale), where_of(job.places.site(line)), owner)
        for (name, line, owner), time in top
        if time
    ]


def _efficiency(job: Job, peak: Peak) -> answer.Efficiency | None:
    found = operator_rates(job.events, peak, matrix_only=True) if job.host.dims.any() else None
    if not found or not found.rates or not found.complete:
        return None
    flops = sum(rate.cost.flops * rate.calls for rate in found.rates) / job.sample.count
    mfu = None
    if all(rate.peak_tflops for rate in found.rates):
        at_peak_ns = sum(rate.cost.flops * rate.calls / (1000 * (rate.peak_tflops or 1)) for rate in found.rates)
        mfu = job.ms(at_peak_ns) / job.step_ms
    return answer.Efficiency(flops, flops / job.step_ms / 1e9, mfu)

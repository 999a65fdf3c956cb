"""Puts a comparison together from the runs of two sides."""

from collections.abc import Iterator, Mapping
from math import log

import msgspec

from torchwhy.analysis.drift import Controlled, controlled_ratio
from torchwhy.analysis.line_pairs import pair_lines
from torchwhy.analysis.noise import HOST_DRIFT, SAME_WITHIN, Ratio, jitter, time_ratio
from torchwhy.analysis.steps import Status
from torchwhy.results.comparison import Change, Comparison, Side
from torchwhy.results.differences import differences, hardware_of
from torchwhy.results.explain import Examined, examine
from torchwhy.results.explanation import Generation
from torchwhy.results.finding_changes import finding_changes
from torchwhy.results.findings import where_of
from torchwhy.results.kernel_changes import kernel_changes, launch_remarks, wrapper_costs
from torchwhy.results.memory_changes import memory_change
from torchwhy.results.sides import Recording, Runs
from torchwhy.results.splits import Splitter
from torchwhy.trace.kinds import Note
from torchwhy.trace.run import Site
from torchwhy.wording import duration, percent

# Where two runs are known to have the same settings, a change in all of the work is more likely the machine's.
SAME_SETTINGS_DRIFT = 0.14
LEAST_DRIFT = 0.02  # less is left in the ratio
BLAMED_SHARE = 0.3  # of the change
# The most that the profiler's options slow the host by.
STACKS_COST, OTHER_OPTIONS_COST = 2.5, 1.3
_ROUTINE_NOTES = {"steps-inferred", "empty-steps", "partial-steps", "prefill-steps", "stacks-recorded"}


def compare(names: tuple[str, str], a: list[Examined], b: list[Examined]) -> Comparison:
    if any(each.account is None for each in (*a, *b)):
        return _without_timings(names, a[0], b[0])
    notes = []
    if {each.explanation.step_basis for each in (*a, *b)} >= {"profiled", "unprofiled"}:
        a, b = ([_as_profiled(each) for each in side] for side in (a, b))
        notes.append(Note("profiler", "Not every run has unprofiled steps, so the profiled ones are compared."))
    ours, theirs = ([Recording(each, each.account) for each in side if each.account] for side in (a, b))
    return _compare_runs(Runs(names[0], ours), Runs(names[1], theirs), notes)


def _without_timings(names: tuple[str, str], a: Examined, b: Examined) -> Comparison:
    """For a memory snapshot, or a job that ran out of memory before its first step."""
    ours, theirs = (
        Side(
            name, [each.step_ms], each.step_ms, each.step_basis, each.spread.count, each.verdict, each.subject.name, {}
        )
        for name, each in zip(names, (a.explanation, b.explanation), strict=True)
    )
    return Comparison(
        differences=[],
        verdict="unclear",
        summary="Unclear: only memory can be compared, since not every input has timings.",
        ratio=None,
        ratio_range=None,
        measured_ratio=None,
        drift=None,
        a=ours,
        b=theirs,
        change_ms=None,
        findings=finding_changes([a.explanation], [b.explanation]),
        memory=memory_change(a, b),
    )


def _as_profiled(examined: Examined) -> Examined:
    if not (run := examined.events.run) or examined.explanation.step_basis != "unprofiled":
        return examined
    events = msgspec.structs.replace(
        examined.events, run=msgspec.structs.replace(run, baseline_total_ns=None, requests=[])
    )
    return examine(events, examined.scope, examined.machine)


def _compare_runs(a: Runs, b: Runs, notes: list[Note]) -> Comparison:
    unlike = list(differences(a, b))
    lines = pair_lines(a.sites, b.sites)
    codes = {note.code for note in unlike}
    measured = _measured(a, b, codes)
    controlled = _controlled(a, b, lines, measured) if codes <= {"shapes"} else None
    ratio = _best(a, b, measured, controlled)
    corrected = ratio.value != measured.value
    obstacle = _obstacle(a, b, unlike)
    splitter = Splitter(a, b, lines, ratio.value if corrected else None)
    by_line, wrappers = splitter.by_line(), wrapper_costs(a.typical, b.typical)
    verdict = "unclear" if obstacle else ratio.outcome
    return Comparison(
        differences=[*unlike, *notes],
        verdict=verdict,
        summary=f"Unclear: {obstacle}" if obstacle else _summary(ratio),
        ratio=None if obstacle else ratio.value,
        ratio_range=None if obstacle else (ratio.low, ratio.high),
        measured_ratio=measured.value,
        drift=measured.value / ratio.value if corrected else None,
        a=_side(a),
        b=_side(b),
        change_ms=b.step_ms - a.step_ms,
        blame=_blame(by_line, ratio, a.step_ms, controlled) if verdict in ("faster", "slower") else None,
        by_cause=splitter.by_cause(),
        by_phase=splitter.by_phase(),
        by_line=by_line,
        by_module=splitter.by_module(),
        by_operator=splitter.by_operator(),
        findings=finding_changes([each.explanation for each in a.ranked], [each.explanation for each in b.ranked]),
        memory=memory_change(a.typical.examined, b.typical.examined),
        kernels=kernel_changes(a.typical.launches, b.typical.launches),
        wrappers=wrappers,
        remarks=[
            *([] if obstacle else _noise_remarks(ratio, measured, controlled)),
            *_generation_remarks(a.typical.explanation.generation, b.typical.explanation.generation),
            *launch_remarks(a.typical, b.typical, wrappers),
        ],
        health=list(_health(a, b)),
    )


def _measured(a: Runs, b: Runs, unlike: set[str], host_drift: float = HOST_DRIFT) -> Ratio:
    ratio = time_ratio([each.timing for each in a.all], [each.timing for each in b.all], host_drift)
    if "profiler" not in unlike:
        return ratio
    stacks = [side.typical.events.has_frames and not side.typical.events.run for side in (a, b)]
    costs = [STACKS_COST if own and not all(stacks) else OTHER_OPTIONS_COST for own in stacks]
    ours, theirs = (
        side.device_share + (1 - side.device_share) / cost for side, cost in zip((a, b), costs, strict=True)
    )
    return Ratio(ratio.value, ratio.low * theirs, ratio.high / ours)


def _controlled(a: Runs, b: Runs, lines: Mapping[Site, Site], measured: Ratio) -> Controlled | None:
    # Each run's own figure also holds the drift between its windows, which the lowest has least of.
    inflation = min(each.explanation.profiled_step_ms / (each.explanation.step_ms or 1) for each in (*a.all, *b.all))
    return controlled_ratio(a.tasks(lines), b.tasks({}), measured.value, inflation, max(a.device_share, b.device_share))


def _best(a: Runs, b: Runs, measured: Ratio, controlled: Controlled | None) -> Ratio:
    """The controlled ratio, if it is the sharper one and the rest of the change is as small as drift can be."""
    if controlled is None:
        return measured
    ratio, plausible = controlled.ratio, measured
    if len(a.all) == len(b.all) == 1 and a.typical.events.run and b.typical.events.run:
        plausible = _measured(a, b, set(), SAME_SETTINGS_DRIFT + max(jitter(side.typical.timing) for side in (a, b)))
    if abs(ratio.value - 1) < SAME_WITHIN or abs(log(measured.value / ratio.value)) > abs(log(ratio.value)):
        measured = plausible
    if not plausible.low <= ratio.value <= plausible.high:
        return measured
    if ratio.outcome == "unclear" or ratio.high * measured.low >= measured.high * ratio.low:
        return measured
    drift = measured.value / ratio.value
    if ratio.outcome == "same" or abs(drift - 1) < LEAST_DRIFT:
        # That every operator changed alike may be the program's doing, so it is never explained away.
        kept = Ratio(measured.value, min(ratio.low, measured.value), max(ratio.high, measured.value))
        return kept if kept.outcome == ratio.outcome else measured
    return ratio


def _obstacle(a: Runs, b: Runs, unlike: list[Note]) -> str | None:
    """Why the two times cannot be compared at all."""
    if any(note.code == "steps" for note in unlike):
        return "one side has no steps, so its time cannot be set against a step of the other."
    for name, side in (("A", a), ("B", b)):
        for each in side.all:
            if (
                any(note.code == "bounded" for note in each.explanation.health)
                and each.explanation.step_basis == "window"
            ):
                return f"{name} has no steps and was recorded only in part, so its length says nothing about its speed."
            if not _is_timed(each):
                return f"{name} does not show how long a step takes. {each.explanation.summary}"
    return None


def _is_timed(recording: Recording) -> bool:
    account = recording.account
    status = account.status[account.counted]
    missing = account.unseen_device or ((status == Status.LOST) | (status == Status.EMPTY)).any()
    return recording.explanation.step_basis == "unprofiled" or not missing


def _summary(ratio: Ratio) -> str:
    length = f"{times(ratio.value)} times as long as A ({times(ratio.low)} to {times(ratio.high)})"
    if ratio.outcome == "faster":
        return f"Faster: B takes {length}, which is {percent(1 - ratio.value)} less time."
    if ratio.outcome == "slower":
        return f"Slower: B takes {length}" + (
            f", which is {percent(ratio.value - 1)} more time." if ratio.value < 2 else "."
        )
    if ratio.outcome == "same":
        return f"The same: B takes {length}."
    return f"Unclear: B takes {length}, and two runs of one job can differ by that much."


def times(ratio: float) -> str:
    return (
        f"{ratio:,.0f}"
        if ratio >= 100
        else f"{ratio:.1f}"
        if ratio >= 10
        else f"{ratio:.2f}"
        if ratio >= 0.1
        else f"{ratio:.2g}"
    )


def _noise_remarks(ratio: Ratio, measured: Ratio, controlled: Controlled | None) -> Iterator[str]:
    if ratio.value != measured.value:
        drift = measured.value / ratio.value
        yield (
            f"The measured ratio is {times(measured.value)}, but work that did not change took "
            f"{percent(abs(drift - 1))} {'more' if drift > 1 else 'less'} time in B. That is put down to the machine, "
            "and B's parts are shown at A's speed."
        )
    elif controlled and abs(controlled.ratio.value - 1) < LEAST_DRIFT < SAME_WITHIN < abs(measured.value - 1):
        yield (
            "No line or operator stands out: both sides do the same work, and all of it changed alike. "
            "A busy machine does that, as does a change of library or environment."
        )
    if ratio.outcome == "unclear":
        yield "For a narrower interval, record several runs a side, taking turns, and pass a folder of each."


def _generation_remarks(a: Generation | None, b: Generation | None) -> Iterator[str]:
    if a and b and a.first_token_ms and b.first_token_ms and a.first_token_basis == b.first_token_basis != "cold":
        yield f"The first token takes {duration(a.first_token_ms)} in A, and {duration(b.first_token_ms)} in B."


def _side(runs: Runs) -> Side:
    explanation = runs.typical.explanation
    return Side(
        name=runs.name,
        runs_ms=[each.explanation.step_ms for each in runs.all],
        step_ms=runs.step_ms,
        step_basis=explanation.step_basis,
        steps=sum(each.explanation.spread.count for each in runs.all),
        bound=explanation.verdict,
        hardware=hardware_of(runs.typical),
        ledger_ms=runs.means(lambda each: each.explanation.ledger_ms),
    )


def _blame(by_line: list[Change], ratio: Ratio, step_ms: float, controlled: Controlled | None) -> Change | None:
    """The line that holds most of the change. One that stands out from the controls is surer than a large one."""
    whole = (ratio.value - 1) * step_ms
    shares = {each.where: each.change_ms / whole for each in by_line if each.where}
    if controlled:
        standing_out = {where_of(site): share / (ratio.value - 1) for site, share in controlled.by_line.items() if site}
        if max(standing_out.values(), default=0) >= BLAMED_SHARE or abs(controlled.ratio.value - 1) < LEAST_DRIFT:
            shares = {where: standing_out.get(where, 0) for where in shares}
    where = max(shares, key=shares.__getitem__, default=None)
    return next((each for each in by_line if where and each.where == where and shares[where] >= BLAMED_SHARE), None)


def _health(a: Runs, b: Runs) -> Iterator[Note]:
    for name, side in (("A", a), ("B", b)):
        notes = {note.code: note for each in side.all for note in each.explanation.health}
        for code, note in notes.items():
            if code not in _ROUTINE_NOTES:
                yield msgspec.structs.replace(note, message=f"{name}: {note.message}")

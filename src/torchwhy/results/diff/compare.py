"""Puts a comparison together from the runs of two sides."""

from collections.abc import Iterator

import msgspec

from torchwhy.analysis.diff.line_pairs import pair_lines
from torchwhy.results.diff.blame import blame
from torchwhy.results.diff.comparison import Comparison, Side
from torchwhy.results.diff.differences import differences, hardware_of
from torchwhy.results.diff.finding_changes import finding_changes
from torchwhy.results.diff.judgement import judge_speed
from torchwhy.results.diff.kernel_changes import kernel_changes, launch_remarks, wrapper_costs
from torchwhy.results.diff.memory_changes import memory_change
from torchwhy.results.diff.sides import Recording, Runs
from torchwhy.results.diff.splits import Splitter
from torchwhy.results.explain import Examined, examine
from torchwhy.results.explanation import Generation
from torchwhy.trace.kinds import Note
from torchwhy.wording import duration

_MOVED = "Compiled code has no lines or modules inside it, so in those splits its work moves to the caller."
_ROUTINE_NOTES = {
    "steps-inferred",
    "empty-steps",
    "partial-steps",
    "prefill-steps",
    "preempted-steps",
    "stacks-recorded",
}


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
    judged = judge_speed(a, b, lines, {note.code for note in unlike})
    ratio = judged.ratio
    splitter = Splitter(a, b, lines, ratio.value if ratio and judged.drift else None)
    by_cause, by_line, wrappers = splitter.by_cause(), splitter.by_line(), wrapper_costs(a.typical, b.typical)
    moved = bool(by_line and wrappers and not all(wrappers.calls))
    return Comparison(
        differences=[*unlike, *notes],
        verdict=judged.verdict,
        summary=judged.summary,
        ratio=ratio.value if ratio else None,
        ratio_range=(ratio.low, ratio.high) if ratio else None,
        measured_ratio=judged.measured,
        drift=judged.drift,
        a=_side(a),
        b=_side(b),
        change_ms=b.step_ms - a.step_ms,
        blame=None if moved else blame(a, b, judged, by_line, by_cause),
        by_cause=by_cause,
        by_phase=splitter.by_phase(),
        by_line=by_line,
        by_module=splitter.by_module(),
        by_operator=splitter.by_operator(),
        findings=finding_changes([each.explanation for each in a.ranked], [each.explanation for each in b.ranked]),
        memory=memory_change(a.typical.examined, b.typical.examined),
        kernels=kernel_changes(a.typical.launches, b.typical.launches),
        wrappers=wrappers,
        remarks=[
            *judged.remarks,
            *_generation_remarks(a.typical.explanation.generation, b.typical.explanation.generation),
            *launch_remarks(a.typical, b.typical, wrappers),
            *[_MOVED] * moved,
        ],
        health=list(_health(a, b)),
    )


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


def _health(a: Runs, b: Runs) -> Iterator[Note]:
    sides = {"A": a.typical.explanation, "B": b.typical.explanation}
    if typical := [
        f"{each.subject.rank} in {name}" for name, each in sides.items() if each.ranks and each.ranks.groups
    ]:
        yield Note("typical-rank", f"The splits and kernels are those of a typical rank: {', '.join(typical)}.")
    for name, side in (("A", a), ("B", b)):
        notes = {note.code: note for each in side.all for note in each.explanation.health}
        for code, note in notes.items():
            if code not in _ROUTINE_NOTES:
                yield msgspec.structs.replace(note, message=f"{name}: {note.message}")

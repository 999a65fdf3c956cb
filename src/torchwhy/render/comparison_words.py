"""The phrases and rows that every format of a comparison shares."""

from collections.abc import Iterator

from torchwhy.knowledge.kernels import short_name
from torchwhy.render import words
from torchwhy.results.comparison import Change, Comparison, Kernel, Side
from torchwhy.results.explanation import Finding
from torchwhy.results.kernel_changes import amount
from torchwhy.results.splits import DRIFT, UNPROFILED
from torchwhy.wording import counted, duration, listed

SMALLEST_SHARE = 0.005  # of the longer step


def signed(ms: float) -> str:
    return f"{'+' if ms > 0 else '-'}{duration(abs(ms))}" if abs(ms) >= 5e-6 else "0"


def figures(change: Change) -> list[str]:
    if change.name == DRIFT:
        return ["", "", signed(change.change_ms)]
    return [*(duration(ms) if ms >= 5e-6 else "-" for ms in (change.a_ms, change.b_ms)), signed(change.change_ms)]


def side_sentence(side: Side) -> str:
    if not side.step_ms:
        return "no timings"
    time, runs = duration(side.step_ms), side.runs_ms
    counts = [f"{len(runs)} runs: {words.span(min(runs), max(runs))}"] if len(runs) > 1 else []
    if side.step_basis != "window":
        time, counts = f"{time} per step {side.step_basis}", counts or [counted(side.steps, "step")]
    bound = "" if side.bound == "unknown" else f", {side.bound}-bound"
    return f"{time} ({counts[0] if counts else 'no steps'}){bound}"


def blame_sentence(comparison: Comparison) -> str:
    return f"The line that changed most, by {signed(comparison.blame.change_ms)}:" if comparison.blame else ""


def splits(comparison: Comparison, most: int) -> Iterator[tuple[str, list[Change]]]:
    """Each split's largest changes, with one row for all the others, so that what is shown adds up too."""
    smallest = SMALLEST_SHARE * max(comparison.a.step_ms, comparison.b.step_ms)
    for title in ("cause", "phase", "line", "module", "operator"):
        changes: list[Change] = getattr(comparison, f"by_{title}")
        apart = [each for each in changes if each.name in (DRIFT, UNPROFILED) and abs(each.change_ms) >= smallest]
        parts = [each for each in changes if each not in apart]
        shown = [each for each in parts if abs(each.change_ms) >= smallest * bool(most)][: most or None]
        if title == "cause":
            shown = [each for each in parts if max(each.a_ms, each.b_ms) >= smallest]
        rest = [each for each in parts if not any(each is other for other in shown)]
        if len(rest) > 1:
            ours, theirs = sum(each.a_ms for each in rest), sum(each.b_ms for each in rest)
            rest = [Change(f"{len(rest):,} others", ours, theirs, theirs - ours)]
        if shown:
            rest = [each for each in rest if max(each.a_ms, each.b_ms) >= smallest / 10]
            yield title, [*shown, *rest, *apart]


def finding_lines(comparison: Comparison) -> Iterator[tuple[str, Finding, str]]:
    """Each finding that came or went, with its place and what it is worth."""
    for state, findings in (("Fixed", comparison.findings.fixed), ("New", comparison.findings.new)):
        for finding in findings:
            worth = f"about {duration(finding.gain_ms)}" if finding.gain_ms else ""
            place = f"{finding.where.file}:{finding.where.line}" if finding.where else ""
            yield state, finding, ", ".join(filter(None, [finding.rule, place, worth]))


def remaining_sentence(comparison: Comparison) -> str:
    rules = [finding.rule for finding in comparison.findings.remaining]
    return f"In both: {listed(rules)}." if rules else ""


def kernel_sentences(comparison: Comparison, most: int) -> Iterator[str]:
    if not (kernels := comparison.kernels):
        return
    ours, theirs = map(amount, kernels.count)
    if kernels.on_device or kernels.appeared or kernels.vanished or ours != theirs:
        what = "GPU operations" if kernels.on_device else "Operators that do work"
        yield f"{what}{' a step' * (comparison.a.step_basis != 'window')}: {ours} in A, {theirs} in B."
    yield from (merge.message for merge in kernels.merged)
    for title, changed in (("Appeared", kernels.appeared), ("Vanished", kernels.vanished)):
        if changed and most:
            yield f"{title}: {listed([_kernel(each) for each in changed], most)}."


def _kernel(kernel: Kernel) -> str:
    name = short_name(kernel.name)
    return f"{name if len(name) <= 60 else name[:59] + '…'} ({duration(kernel.ms)})"


def memory_sentence(comparison: Comparison) -> str:
    return ""

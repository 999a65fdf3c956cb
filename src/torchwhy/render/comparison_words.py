"""The phrases and rows that every format of a comparison shares."""

from collections.abc import Iterator

from torchwhy.knowledge.kernels import parts_of, short_name
from torchwhy.render import words
from torchwhy.results.diff.comparison import Change, Comparison, Kernel, MemoryPart, Side
from torchwhy.results.diff.splits import DRIFT, UNPROFILED
from torchwhy.results.explanation import Finding
from torchwhy.wording import counted, duration, how_many, last_folders, listed, scaled, size

SMALLEST_SHARE = 0.005  # of the longer step
SMALLEST_MEMORY_SHARE = 0.02
LEAST_MIB_BYTES = 10_000  # less would read as 0.00 MiB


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
        parts = _without(changes, apart)
        shown = [each for each in parts if abs(each.change_ms) >= smallest * bool(most)][: most or None]
        if title == "cause":
            shown = [each for each in parts if max(each.a_ms, each.b_ms) >= smallest]
        rest = _without(parts, shown)
        if len(rest) > 1:
            ours, theirs = sum(each.a_ms for each in rest), sum(each.b_ms for each in rest)
            rest = [Change(f"{len(rest):,} others", ours, theirs, theirs - ours)]
        if shown:
            rest = [each for each in rest if max(each.a_ms, each.b_ms) >= smallest / 10]
            yield title, [*shown, *rest, *apart]


def _without(changes: list[Change], some: list[Change]) -> list[Change]:
    left_out = set(map(id, some))
    return [each for each in changes if id(each) not in left_out]


def finding_lines(comparison: Comparison) -> Iterator[tuple[str, Finding, str]]:
    """Each finding that came or went, with its place and what it is worth."""
    for state, findings in (("Fixed", comparison.findings.fixed), ("New", comparison.findings.new)):
        for finding in findings:
            worth = f"about {duration(finding.gain_ms)}" if finding.gain_ms else ""
            place = f"{last_folders(finding.where.file)}:{finding.where.line}" if finding.where else ""
            yield state, finding, ", ".join(filter(None, [finding.rule, place, worth]))


def remaining_sentence(comparison: Comparison) -> str:
    rules = list(dict.fromkeys(finding.rule for finding in comparison.findings.remaining))
    return f"In both: {listed(rules)}." if rules else ""


def kernel_sentences(comparison: Comparison, most: int) -> Iterator[str]:
    if not (kernels := comparison.kernels):
        return
    ours, theirs = map(how_many, kernels.count)
    if kernels.on_device or kernels.appeared or kernels.vanished or ours != theirs:
        what = "GPU operations" if kernels.on_device else "Operators that do work"
        yield f"{what}{' a step' * (comparison.a.step_basis != 'window')}: {ours} in A, {theirs} in B."
    yield from (f"In {merge.fused_in.upper()}: {merge.message}" for merge in kernels.merged)
    for title, changed in (("Appeared", kernels.appeared), ("Vanished", kernels.vanished)):
        if changed and most:
            yield f"{title}: {listed([_kernel(each) for each in changed], most)}."


def kernel_label(kernel: Kernel) -> str:
    """A short name can leave out the dtype, which is often all that changed."""
    name, dtype = short_name(kernel.name), parts_of(kernel.name[:2000]).get("Data type")
    return f"{name} [{dtype}]" if dtype and "Data type" not in parts_of(name) else name


def _kernel(kernel: Kernel) -> str:
    name = kernel_label(kernel)
    return f"{name if len(name) <= 60 else name[:59] + '…'} ({duration(kernel.ms)})"


def memory_sentence(comparison: Comparison) -> str:
    if not (memory := comparison.memory):
        return ""
    what = (
        f"Peak {'GPU' if memory.on_device else 'CPU'} memory{' (allocated while recording)' * (memory.basis != 'all')}"
    )
    if not memory.change_bytes:
        return f"{what}: {size(memory.a_bytes)} in both."
    return f"{what}: {size(memory.a_bytes)} in A, {size(memory.b_bytes)} in B ({_signed_size(memory.change_bytes)})."


def holder_rows(comparison: Comparison, most: int) -> list[list[str]]:
    """The holders that account for a notable change in the peak, and one row for the rest, so that they add up."""
    if not (memory := comparison.memory):
        return []
    least = SMALLEST_MEMORY_SHARE * max(memory.a_bytes, memory.b_bytes)
    if abs(memory.change_bytes) < least:
        return []
    shown = [part for part in memory.by_holder if abs(part.change_bytes) >= least][: most or None]
    rest = [part for part in memory.by_holder if part not in shown]
    if len(rest) > 1:
        ours, theirs = sum(part.a_bytes for part in rest), sum(part.b_bytes for part in rest)
        rest = [MemoryPart(f"{len(rest):,} others", ours, theirs, theirs - ours)]
    return [
        [
            part.name,
            *(size(each) if each else "-" for each in (part.a_bytes, part.b_bytes)),
            _signed_size(part.change_bytes),
        ]
        for part in (shown and [*shown, *rest])
    ]


def _signed_size(change: int) -> str:
    amount = size(abs(change)) if abs(change) >= LEAST_MIB_BYTES else scaled(abs(change), "B")
    return f"{'+' if change > 0 else '-'}{amount}" if change else "0"

"""The phrases that every format of an explanation shares."""

from torchwhy.results.explanation import (
    CauseKey,
    Explanation,
    Finding,
    Region,
    Where,
)
from torchwhy.wording import amount, counted, duration, percent, scaled, size

HEALTHY_SHARE, NOTABLE_WAIT_SHARE = 0.7, 0.15

_MEANINGS: dict[CauseKey, str] = {
    "compute": "kernels running",
    "overhead": "launching work too small to hide that cost",
    "input": "waiting for the next batch",
    "host": "Python, I/O or CPU work, with the GPU idle",
    "transfer": "copies that no kernel hides",
    "communication": "collectives that no kernel hides",
    "startup": "compiling, loading, first calls",
    "profiler": "the profiler's own cost, not yours",
    "unattributed": "the trace cannot tell",
}
_MEANINGS_ON_CPU = _MEANINGS | {
    "compute": "operators doing real work",
    "overhead": "the cost of calling operators",
    "host": "Python or I/O outside any operator",
    "communication": "waiting for collectives",
}


def meaning(explanation: Explanation, cause: CauseKey) -> str:
    return (_MEANINGS_ON_CPU if explanation.subject.device is None else _MEANINGS)[cause]


def largest_first(explanation: Explanation) -> list[tuple[CauseKey, float]]:
    return sorted(explanation.ledger_ms.items(), key=lambda entry: -entry[1])


def step_sentence(explanation: Explanation) -> str:
    time, spread, subject = duration(explanation.step_ms), explanation.spread, explanation.subject
    if not explanation.ledger_ms:
        return "A snapshot holds no timings: `torchwhy run` records those." if explanation.memory else ""
    place = f"on {subject.name}" + (f", rank {subject.rank}" if explanation.ranks else "")
    place += ", a typical one" if explanation.ranks and explanation.ranks.groups else ""
    if explanation.step_basis == "window":
        return f"{time} recorded {place}, with no steps to tell apart"
    steps = counted(spread.count, "step")
    if spread.count > 1 and spread.median_ms and spread.min_ms is not None and spread.max_ms:
        steps += f": {span(spread.min_ms, spread.max_ms)}, median {duration(spread.median_ms)}"
    how = "unprofiled" if explanation.step_basis == "unprofiled" else "profiled"
    return f"{time} per step {how} ({steps}) {place}"


def distortion_sentence(explanation: Explanation) -> str:
    ratio = explanation.profiled_step_ms / explanation.step_ms if explanation.step_basis == "unprofiled" else 0
    if ratio < 1.02:
        return ""
    profiled = duration(explanation.profiled_step_ms)
    return f"Profiled steps took {profiled} ({ratio:.2f} times as long); the difference is left out."


def region_remark(explanation: Explanation, region: Region) -> str:
    cause = max(region.ledger_ms, key=region.ledger_ms.__getitem__)
    remark = f"{'mostly' if region.ledger_ms[cause] > region.ms / 2 else 'mixed, led by'} {cause}"
    if region.calls in (0, 1):
        return remark
    per_step = "" if explanation.step_basis == "window" else " a step"
    return f"{remark}; {round(region.calls, 2):g} calls{per_step}"


def span(low_ms: float, high_ms: float) -> str:
    low, high = duration(low_ms), duration(high_ms)
    same_unit = low.split()[1] == high.split()[1] or not low_ms
    return f"{low.split()[0]}-{high}" if same_unit else f"{low} to {high}"


def gain_phrase(explanation: Explanation, finding: Finding) -> str:
    if finding.bytes is not None:
        return f"{size(finding.bytes)}{' per step' if finding.bytes_per_step else ''}"
    if finding.gain_range_ms is None or finding.gain_ms is None:
        return "gain not estimated"
    per_step = "" if explanation.step_basis == "window" else " per step"
    return f"saves {span(*finding.gain_range_ms)}{per_step}"


def basis_phrase(explanation: Explanation, position: int) -> str:
    finding = explanation.findings[position]
    if finding.bytes is not None:
        return f"{finding.confidence.capitalize()} confidence."
    if finding.gain_ms is None:
        return f"No estimate: {finding.assumption}."
    worth = [
        f"{amount(expense.savings[position] or 0)}{unit}"
        for expense, unit in ((explanation.money, " in cost"), (explanation.energy_kwh, " kWh"))
        if expense
    ]
    likely = f"{duration(finding.gain_ms)} ({percent(finding.gain_ms / explanation.step_ms)})"
    saved = f" That is {' and '.join(worth)} {_per(explanation)}." if worth else ""
    return f"Most likely {likely}, assuming {finding.assumption}; {finding.confidence} confidence.{saved}"


def place_phrase(where: Where | None, module: str | None, with_source: bool = True) -> str:
    parts = []
    if where:
        code = f"in {where.function}" if where.function else where.source if with_source else ""
        parts.append(f"{where.file}:{where.line}{f'  {code}' if code else ''}")
    if module:
        parts.append(f"module {module}")
    return ", ".join(parts)


def no_findings_sentence(explanation: Explanation) -> str:
    verdict, findings = explanation.verdict, explanation.findings
    if verdict == "startup" and not any(finding.cause == "startup" for finding in findings):
        return "These are one-off costs. Run the code a few times before recording, to see its steady speed."
    if (
        verdict == "unknown"
        or any(finding.cause != "memory" for finding in findings)
        or explanation.out_of_memory
        or any(note.code == "many-launchers" for note in explanation.health)
    ):
        return ""
    ledger, step_ms = explanation.ledger_ms, explanation.step_ms
    waits = any(ledger.get(cause, 0) >= NOTABLE_WAIT_SHARE * step_ms for cause in ("input", "host"))
    if ledger.get("compute", 0) >= HEALTHY_SHARE * step_ms and not waits:
        if findings:
            return "The speed is fine: the time goes to real work."
        return "Nothing is wrong: the time goes to real work, and no known fault is worth fixing."
    return f"No known fault explains the {'time' if findings else 'rest'}. `torchwhy table` shows where it goes."


def closing_lines(explanation: Explanation) -> list[str]:
    lines = []
    if (efficiency := explanation.efficiency) and explanation.verdict == "compute":
        rate = scaled(efficiency.tflops_per_s * 1e12, "FLOP/s")
        of_peak = f", {percent(efficiency.mfu)} of the device's peak (MFU)" if efficiency.mfu is not None else ""
        lines.append(f"Matrix work: {scaled(efficiency.flops, 'FLOP')}, at {rate}{of_peak}.")
    for expense, title, unit in ((explanation.money, "Cost", ""), (explanation.energy_kwh, "Energy", " kWh")):
        if expense:
            lines.append(f"{title}: {amount(expense.total)}{unit} {_per(explanation)}.")
    return lines


def _per(explanation: Explanation) -> str:
    return "per million such runs" if explanation.step_basis == "window" else "per million steps"

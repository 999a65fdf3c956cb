"""The phrases that every format of an explanation shares."""

from torchwhy.results.explanation import CauseKey, Explanation, Region
from torchwhy.wording import counted, duration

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
    place = f"on {subject.name}" + (f", rank {subject.rank}" if explanation.ranks else "")
    if explanation.step_basis == "window":
        return f"{time} recorded {place}, with no steps to tell apart"
    steps = counted(spread.count, "step")
    if spread.count > 1 and spread.median_ms and spread.min_ms is not None and spread.max_ms:
        low, high = duration(spread.min_ms), duration(spread.max_ms)
        span = f"{low.split()[0]}-{high}" if low.split()[1] == high.split()[1] else f"{low} to {high}"
        steps += f": {span}, median {duration(spread.median_ms)}"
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

"""The phrases about ranks and collectives that every format shares."""

from torchwhy.results.explanation import CollectiveKind, Communication, Explanation, RankGroup
from torchwhy.wording import duration, percent, size

SMALLEST_SHARE = 0.05


def group_phrase(group: RankGroup) -> str:
    ledger = sorted(group.ledger_ms.items(), key=lambda entry: -entry[1])
    parts = [f"{cause} {percent(ms / group.step_ms)}" for cause, ms in ledger if ms >= SMALLEST_SHARE * group.step_ms]
    return ", ".join(parts[:4]) + (f"; peak {size(group.peak_bytes)}" if group.peak_bytes else "")


def communication_sentence(explanation: Explanation, communication: Communication) -> str:
    when = "" if explanation.step_basis == "window" else " of a profiled step"
    hidden = f"{percent(communication.hidden_share)} of that is hidden behind other work"
    return f"Collectives run for {duration(communication.ms)}{when}, and {hidden}."


def collective_phrase(each: CollectiveKind) -> str:
    calls = f"{round(each.calls, 1):g} call{'s' * (each.calls != 1)}" + (f", {size(each.bytes)}" if each.bytes else "")
    rate = f"{each.bus_gb_per_s:.3g} GB/s on the bus" if each.bus_gb_per_s and each.bus_gb_per_s >= 0.001 else ""
    if each.waiting_ms is None or each.transfer_ms is None:
        return f"{calls}: at least {rate}" if rate else calls
    transfer = f"{duration(each.transfer_ms)} transfer{f' ({rate})' if rate else ''}"
    return f"{calls}: {duration(each.waiting_ms)} waiting, {transfer}"

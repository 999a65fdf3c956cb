"""Figures and foreign text in words, the same in every message and table."""

import math
import re
from itertools import groupby

# Terminal escapes, line breaks and the marks that reorder text.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


NO_LINE = "(no line on record)"
NO_SHAPES = "This trace has no shapes. Record with record_shapes=True, or with `torchwhy run`."


def printable(text: str) -> str:
    return text if text.isprintable() else _UNPRINTABLE.sub("\ufffd", text)


def last_folders(file: str) -> str:
    return file if len(file) < 40 else "…/" + "/".join(file.replace("\\", "/").split("/")[-2:])


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def duration(ms: float) -> str:
    """Three significant digits, in the unit that reads best."""
    value, unit = (ms / 1000, "s") if ms >= 999.5 else (ms, "ms") if ms >= 0.9995 else (ms * 1000, "µs")
    return f"{value:.{0 if value >= 99.95 or value == 0 else 1 if value >= 9.995 else 2}f} {unit}"


def scaled(value: float, unit: str) -> str:
    """Three significant digits with a decimal prefix, as rates are given."""
    power = max(0, min(5, int(math.log10(max(value * 1.0005, 1)) // 3)))
    return f"{value / 1000**power:.3g} {' kMGTP'[power].strip()}{unit}"


def size(count: float) -> str:
    """Bytes, in MiB or GiB. Three significant digits, but whole MiB up to a GiB."""
    value, unit = (count / 2**30, "GiB") if abs(count) >= 1023.5 * 2**20 else (count / 2**20, "MiB")
    if 0 < value < 0.005:
        return "<0.01 MiB"
    return f"{value:,.{0 if abs(value) >= 99.95 or value == 0 else 1 if abs(value) >= 9.995 else 2}f} {unit}"


def amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}" if value >= 0.1 else f"{value:.2g}"


def times(ratio: float) -> str:
    if ratio < 0.1:
        return f"{ratio:.2g}"
    return f"{ratio:,.{0 if ratio >= 100 else 1 if ratio >= 10 else 2}f}"


def how_many(mean: float) -> str:
    return f"{mean:,.0f}" if mean >= 9.95 else f"{round(mean, 1):g}" if mean >= 0.1 else f"{mean:.1g}"


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 0.99999 else f"{share:.0%}"


def ranges(numbers: list[int], most: int = 8) -> str:
    """Ascending numbers, as in 0-3, 7."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    shown = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:most])
    return f"{shown} and {sum(map(len, runs[most:])):,} more" if len(runs) > most else shown


def listed(items: list[int] | list[str], most: int = 8) -> str:
    shown = ", ".join(str(item) for item in items[:most])
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown

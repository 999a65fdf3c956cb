"""Axes and series for the `plot` macro. Positions are percentages, so a plot fits any width."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import msgspec

MAX_TICKS = 6


def _plain(value: float) -> str:
    return f"{value:,g}"


class Series(msgspec.Struct, frozen=True):
    """`color` is a token of the stylesheet, such as `accent` or a cause. `notes` are the points' tooltips."""

    name: str
    points: Sequence[tuple[float, float]]
    color: str = "accent"
    mark: Literal["line", "dots", "both", "dashes", "area"] = "both"
    notes: Sequence[str] = ()


class Axis(msgspec.Struct, frozen=True):
    title: str
    low: float
    high: float
    ticks: Sequence[float]
    label: Callable[[float], str] = _plain
    log: bool = False

    @classmethod
    def linear(cls, title: str, values: Iterable[float], label: Callable[[float], str] = _plain) -> "Axis":
        """From zero, or from the lowest value if that is negative, to a round figure."""
        values = [0, *values]
        reach = (max(values) - min(values) or 1) / (MAX_TICKS - 1)
        power = 10.0 ** math.floor(math.log10(reach))
        stride = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= reach)
        first = math.floor(min(values) / stride)
        ticks = [n * stride for n in range(first, max(math.ceil(max(values) / stride), first + 1) + 1)]
        return cls(title, ticks[0], ticks[-1], ticks, label)

    @classmethod
    def logarithmic(cls, title: str, values: Iterable[float], label: Callable[[float], str] = _plain) -> "Axis":
        """Whole powers of ten around the positive values."""
        powers = [math.log10(value) for value in values if value > 0] or [0]
        first = math.floor(min(powers))
        last = max(math.ceil(max(powers)), first + 1)
        ticks = [10.0**power for power in range(first, last + 1, (last - first) // MAX_TICKS + 1)]
        return cls(title, 10.0**first, 10.0**last, ticks, label, log=True)

    def at(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 100."""
        low, value, high = self.low, min(max(value, self.low), self.high), self.high
        if self.log:
            low, value, high = math.log(low), math.log(value), math.log(high)
        return round(100 * (value - low) / (high - low or 1), 2)

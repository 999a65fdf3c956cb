"""The report's plots, as the arguments of the `plot` macro."""

from torchwhy.render.plot import Axis, Series
from torchwhy.results.explanation import MemoryCurve
from torchwhy.results.report.roofline import Point, Roofline
from torchwhy.wording import counted, duration, percent, scaled

Plot = tuple[list[Series], Axis, Axis]


def roofline(figures: Roofline) -> Plot:
    peaks = " and ".join(_flops(roof.tflops) for roof in figures.roofs)
    title = f"peak of {peaks}" + ", by data type" * (len(figures.roofs) > 1)
    series = [Series("" if n else title, roof.corners, "muted", "dashes") for n, roof in enumerate(figures.roofs)]
    for name, color, is_matrix in (("other operators", "overhead", False), ("matrix work", "input", True)):
        if points := [point for point in reversed(figures.points) if point.rate.cost.is_matrix == is_matrix]:
            dots = [(point.flops_per_byte, point.rate.tflops) for point in points]
            series.append(Series(name, dots, color, "dots", list(map(_about, points))))
    across, up = zip(*(point for each in series for point in each.points), strict=True)
    return (
        series,
        Axis.logarithmic("Arithmetic for each byte moved (FLOP/byte)", across),
        Axis.logarithmic("Rate reached (FLOP/s)", up, lambda tflops: scaled(tflops * 1e12, "")),
    )


def memory(curve: MemoryCurve, has_clock: bool) -> Plot:
    across = curve.ms if has_clock else list(map(float, range(len(curve.ms))))
    edges = [*across, across[-1] + (across[-1] - across[0]) / len(across)]
    unit, scale = ("GiB", 2**30) if max(curve.reserved_bytes or curve.allocated_bytes) >= 2**30 else ("MiB", 2**20)

    def stairs(levels: list[int]) -> list[tuple[float, float]]:
        return [(edges[n + side], level / scale) for n, level in enumerate(levels) for side in (0, 1)]

    series = [
        Series("held by tensors", [(edges[0], 0), *stairs(curve.allocated_bytes), (edges[-1], 0)], "input", "area")
    ]
    if curve.reserved_bytes:
        series.append(Series("reserved", stairs(curve.reserved_bytes), "muted", "dashes"))
    ticks = [tick for tick in Axis.linear("", edges).ticks if tick <= edges[-1]] if has_clock else []
    title = "Time since recording began" if has_clock else "Allocations and frees, in order"
    return (
        series,
        Axis(title, 0, edges[-1], ticks, _moment),
        Axis.linear(unit, (y for s in series for _, y in s.points)),
    )


def _moment(ms: float) -> str:
    return f"{ms / 1000:g} s" if ms >= 1000 else f"{ms:g} ms"


def _flops(tflops: float) -> str:
    return scaled(tflops * 1e12, "FLOP/s")


def _about(point: Point) -> str:
    rate = point.rate
    of_roof = f", {percent(point.share_of_roof)} of its roof" if point.share_of_roof else ""
    time = f"{duration(rate.ns / 1e6)} in {counted(rate.calls, 'call')}"
    return f"{rate.name[:200]} {rate.inputs[:200]}: {time}, at {_flops(rate.tflops)}{of_roof}"

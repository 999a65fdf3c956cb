"""The report's plots, as the arguments of the `plot` macro."""

from torchwhy.render.plot import Axis, Series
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


def _flops(tflops: float) -> str:
    return scaled(tflops * 1e12, "FLOP/s")


def _about(point: Point) -> str:
    rate = point.rate
    of_roof = f", {percent(point.share_of_roof)} of its roof" if point.share_of_roof else ""
    time = f"{duration(rate.ns / 1e6)} in {counted(rate.calls, 'call')}"
    return f"{rate.name[:200]} {rate.inputs[:200]}: {time}, at {_flops(rate.tflops)}{of_roof}"

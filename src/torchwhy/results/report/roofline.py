"""The roofline plot: each operator's rate against its arithmetic per byte."""

import msgspec

from torchwhy.analysis.peaks import Peak
from torchwhy.analysis.roofline import Rate, operator_rates
from torchwhy.analysis.views import Selection

MAX_POINTS = 120
LEAST_SHARE = 0.005  # of the largest operator's time


class Point(msgspec.Struct, frozen=True):
    rate: Rate
    flops_per_byte: float
    share_of_roof: float | None


class Roof(msgspec.Struct, frozen=True):
    """Rises with the bandwidth until the ridge, and is level from there."""

    tflops: float
    ridge: float | None
    corners: list[tuple[float, float]]


class Roofline(msgspec.Struct, frozen=True):
    points: list[Point] = []
    roofs: list[Roof] = []
    bandwidth: float | None = None
    missing: str = ""


def roofline(selection: Selection, peak: Peak) -> Roofline:
    events = selection.events
    if not events.host.dims.any():
        return Roofline(missing="This trace has no shapes. Record with record_shapes=True, or with `torchwhy run`.")
    rates = operator_rates(events, peak, selection.time.covers(events.host.start), selection.work).rates
    points = [
        Point(rate, rate.cost.flops / rate.cost.bytes, max(filter(None, rate.shares)) if rate.bound else None)
        for rate in rates
        if rate.cost.flops and rate.cost.bytes
    ][:MAX_POINTS]
    if not points:
        return Roofline(
            missing="No operator here has a known cost. Compiled regions and graphs hide theirs, and old traces "
            "lack the data types: record an eager run with `torchwhy run`."
        )
    points = [point for point in points if point.rate.ns >= LEAST_SHARE * points[0].rate.ns]
    intensities = [point.flops_per_byte for point in points]
    peaks = sorted({point.rate.peak_tflops for point in points if point.rate.peak_tflops}, reverse=True)
    roofs = [_roof(tflops, peak.bandwidth, min(intensities), max(intensities)) for tflops in peaks]
    return Roofline(points, roofs, peak.bandwidth)


def _roof(tflops: float, gb_per_s: float | None, low: float, high: float) -> Roof:
    if not gb_per_s:
        return Roof(tflops, None, [(low / 2, tflops), (high * 2, tflops)])
    ridge = 1000 * tflops / gb_per_s
    corners = min(low, ridge / 2), ridge, max(high, ridge * 2)
    return Roof(tflops, ridge, [(x, min(tflops, x * gb_per_s / 1000)) for x in corners])

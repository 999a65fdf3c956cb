"""The roofline plot: each operator's rate against its arithmetic per byte."""

from collections import Counter

import msgspec
import numpy as np

from torchwhy.analysis.arithmetic import has_formula
from torchwhy.analysis.peaks import Peak
from torchwhy.analysis.roofline import Rate, operator_rates
from torchwhy.analysis.views import Selection
from torchwhy.trace import nesting
from torchwhy.trace.arrays import NONE, sum_by, take
from torchwhy.wording import NO_SHAPES

MAX_POINTS = 120
LEAST_SHARE = 0.005  # of the largest operator's time
MAX_LEFT_OUT, LEAST_LEFT_OUT_SHARE = 4, 0.01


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
    covered: float = 0  # the points' share of the GPU's busy time, or of the operators' time on a CPU
    left_out: list[tuple[str, float]] = []  # the operators with most of the rest, and their shares


def roofline(selection: Selection, peak: Peak) -> Roofline:
    events = selection.events
    if not events.host.dims.any():
        return Roofline(missing=NO_SHAPES)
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
    rest, whole = _time_by_operator(selection)
    for point in points:
        rest[point.rate.name] -= point.rate.ns
    left_out = [(name, ns / whole) for name, ns in rest.most_common(MAX_LEFT_OUT) if ns >= LEAST_LEFT_OUT_SHARE * whole]
    covered = min(sum(point.rate.ns for point in points) / whole, 1)
    return Roofline(points, roofs, peak.bandwidth, covered=covered, left_out=left_out)


def _time_by_operator(selection: Selection) -> tuple[Counter[str], int]:
    """With the whole. As in the plot, an operator that has a formula also has the time of those that it calls."""
    host, device = selection.events.host, selection.events.device
    known = host.named(has_formula) & host.is_operator
    owner = nesting.nearest(host.parent, nesting.outermost(host.parent, known))
    owner = np.where(owner == NONE, nesting.nearest(host.parent, host.is_operator), owner)
    if len(device):
        owner, ns = take(owner, device.launch), device.duration * selection.work
    else:
        ns = host.self_time * ((owner != NONE) & selection.time.covers(host.start))
    totals = sum_by(take(host.name, owner), ns, len(host.names))
    return Counter({host.names[code]: int(totals[code]) for code in np.flatnonzero(totals)}), max(int(ns.sum()), 1)


def _roof(tflops: float, gb_per_s: float | None, low: float, high: float) -> Roof:
    if not gb_per_s:
        return Roof(tflops, None, [(low / 2, tflops), (high * 2, tflops)])
    ridge = 1000 * tflops / gb_per_s
    corners = min(low, ridge / 2), ridge, max(high, ridge * 2)
    return Roof(tflops, ridge, [(x, min(tflops, x * gb_per_s / 1000)) for x in corners])

"""Where on the timeline each finding can be seen."""

import msgspec
import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.places import Spots
from torchwhy.analysis.stretches import stretches_of
from torchwhy.results.explanation import Finding
from torchwhy.results.report.lanes import Lanes
from torchwhy.trace import nesting
from torchwhy.trace.arrays import NONE, Ints, flag, mask_of
from torchwhy.trace.intervals import Intervals

NEIGHBOURS = 12
# How far other evidence may lie from the example and still be brought into view, in lengths of the example.
NEAR_LARGEST, NEAR_TYPICAL = 2, 30
MAX_BANDS = 2_000

_ON_DEVICE = ("compute", "transfer", "communication")


class Evidence(msgspec.Struct, frozen=True):
    """The view to show, the slice to select, and all the events or stretches of time that count."""

    start: int
    end: int
    selected: int = NONE
    slices: list[int] = []
    bands: list[tuple[int, int]] = []


def evidence_for(finding: Finding, spots: Spots | None, lanes: Lanes) -> Evidence:
    if spots is not None and spots.rows is not None and (shown := lanes.host_slices[spots.rows] != NONE).any():
        return _events(spots.rows[shown], spots.weight[shown], finding.cause, lanes)
    if spots is not None and spots.rows is None and len(spots.time):
        return _stretches(Intervals.union(spots.time, spots.time + spots.weight), lanes)
    # With no place of its own, a finding is seen in the time of its cause.
    account = lanes.account
    whole = stretches_of(account.segments)
    counted = Intervals.union(account.bounds.start[account.counted], account.bounds.end[account.counted])
    rows = np.array([cause.key == finding.cause for cause in Cause])[whole.cause] & counted.covers(whole.start)
    if (rows := rows & lanes.excerpt.in_full(whole.start, whole.end)).any():
        return _stretches(Intervals.union(whole.start[rows], whole.end[rows]), None)
    return Evidence(lanes.excerpt.full_start, lanes.excerpt.full_end)


def _events(rows: Ints, weight: Ints, cause: str, lanes: Lanes) -> Evidence:
    host, device = lanes.events.host, lanes.events.device
    launched = flag(nesting.inside(host.parent, mask_of(rows, len(host))), device.launch)
    work = np.flatnonzero(launched & (lanes.work_slices != NONE))
    slices = np.append(lanes.host_slices[rows], lanes.work_slices[work]).tolist()
    if cause in _ON_DEVICE and len(work):
        example = int(device.duration[work].argmax())
        start, end = _view(device.start[work], device.end[work], example, NEAR_LARGEST)
        # The launch belongs in the picture, unless the device lags so far that the work would vanish.
        if start - (launch := int(lanes.events.launch_time[work[example]])) < 5 * (end - start):
            start = min(start, launch)
        return Evidence(start, end, int(lanes.work_slices[work[example]]), slices)
    # Where the fault lies in the number of calls, the largest is the one least like the rest.
    is_swarm = cause == "overhead" and len(rows) > 5 * NEIGHBOURS
    example = int(np.argsort(weight)[len(rows) // 2 if is_swarm else -1])
    view = _view(host.start[rows], host.end[rows], example, NEAR_TYPICAL if is_swarm else NEAR_LARGEST)
    return Evidence(*view, int(lanes.host_slices[rows[example]]), slices)


def _stretches(time: Intervals, lanes: Lanes | None) -> Evidence:
    """With `lanes`, the code that ran in the longest stretch is selected."""
    by_length = np.argsort(time.end - time.start)
    longest, kept = int(by_length[-1]), np.sort(by_length[-MAX_BANDS:])
    code = lanes.code_at(int(time.start[longest] + time.end[longest]) // 2) if lanes else NONE
    bands = list(zip(time.start[kept].tolist(), time.end[kept].tolist(), strict=True))
    return Evidence(*_view(time.start, time.end, longest, NEAR_LARGEST), code, bands=bands)


def _view(start: Ints, end: Ints, example: int, lengths: int) -> tuple[int, int]:
    """Around one piece of evidence, with enough others to show that it repeats."""
    reach = np.maximum(end - end[example], start[example] - start)
    close = np.flatnonzero(reach <= (lengths + 1) * (end[example] - start[example]))
    near = np.append(close[np.argsort(reach[close])[:NEIGHBOURS]], example)
    return int(start[near].min()), int(end[near].max())

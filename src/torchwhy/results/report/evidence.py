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

NEIGHBOURS = 6  # on either side of the largest piece of evidence, where they are close
MAX_WIDENING = 20  # times that piece's own length
MAX_BANDS = 2_000


class Evidence(msgspec.Struct, frozen=True):
    """The view to show, the slice to select, and all the events or stretches of time that count."""

    start: int
    end: int
    selected: int = NONE
    slices: list[int] = []
    bands: list[tuple[int, int]] = []


def evidence_for(finding: Finding, spots: Spots | None, lanes: Lanes) -> Evidence:
    if spots is not None and spots.rows is not None and (lanes.host_slices[spots.rows] != NONE).any():
        return _events(spots.rows, spots.weight, finding.cause in ("compute", "transfer", "communication"), lanes)
    if spots is not None and spots.rows is None and len(spots.time):
        return _stretches(Intervals.union(spots.time, spots.time + spots.weight))
    # With no place of its own, a finding is seen in the time of its cause.
    whole = stretches_of(lanes.account.segments)
    counted = Intervals.union(*(edge[lanes.account.counted] for edge in msgspec.structs.astuple(lanes.account.bounds)))
    rows = np.array([cause.key == finding.cause for cause in Cause])[whole.cause] & counted.covers(whole.start)
    if (rows := rows & lanes.excerpt.in_full(whole.start, whole.end)).any():
        return _stretches(Intervals.union(whole.start[rows], whole.end[rows]))
    return Evidence(lanes.excerpt.full_start, lanes.excerpt.full_end)


def _events(rows: Ints, weight: Ints, is_about_work: bool, lanes: Lanes) -> Evidence:
    host, device = lanes.events.host, lanes.events.device

    def work_of(events: Ints) -> Ints:
        launched = flag(nesting.inside(host.parent, mask_of(events, len(host))), device.launch)
        return np.flatnonzero(launched & (lanes.work_slices != NONE))

    shown = lanes.host_slices[rows] != NONE
    rows, largest = rows[shown], int(weight[shown].argmax())
    selected, (start, end) = lanes.host_slices[rows[largest]], _view(host.start[rows], host.end[rows], largest)
    work, own = work_of(rows), work_of(rows[[largest]])
    if is_about_work and len(own):
        longest = own[device.duration[own].argmax()]
        selected = lanes.work_slices[longest]
        start, end = _view(device.start[work], device.end[work], int(np.searchsorted(work, longest)))
        # The launch belongs in the picture, unless the device lags so far that the work would vanish.
        if start - host.start[rows[largest]] < MAX_WIDENING * device.duration[longest]:
            start = min(start, int(host.start[rows[largest]]))
    slices = np.append(lanes.host_slices[rows], lanes.work_slices[work])
    return Evidence(start, end, int(selected), slices.tolist())


def _stretches(time: Intervals) -> Evidence:
    length = time.end - time.start
    longest = np.sort(np.argsort(length)[-MAX_BANDS:])
    bands = list(zip(time.start[longest].tolist(), time.end[longest].tolist(), strict=True))
    return Evidence(*_view(time.start, time.end, int(length.argmax())), bands=bands)


def _view(start: Ints, end: Ints, largest: int) -> tuple[int, int]:
    """Around one piece of evidence, with as many others as show that it repeats."""
    distance = np.maximum(start - end[largest], start[largest] - end)
    close = np.flatnonzero(distance <= MAX_WIDENING * (end[largest] - start[largest]) // 2)
    length = end - start
    close = close[length[close] <= MAX_WIDENING * max(length[largest], 1)]
    near = np.append(close[np.argsort(distance[close])[: 2 * NEIGHBOURS]], largest)
    return int(start[near].min()), int(end[near].max())

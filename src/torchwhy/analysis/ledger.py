"""Cuts the steps into segments that each have exactly one cause."""

import msgspec
import numpy as np

from torchwhy.analysis.activity import Activity, activities_of, preparing
from torchwhy.analysis.causes import Cause
from torchwhy.analysis.steps import StepBounds
from torchwhy.analysis.timeline import Timeline
from torchwhy.trace.arrays import FOREVER, NONE, Ints, Mask, distinct, groups, sum_by, take
from torchwhy.trace.events import Events
from torchwhy.trace.kinds import Work

# When several kinds of work overlap, the later one here takes the time: what compute hides costs nothing.
_BUSY_CAUSES = {
    Cause.TRANSFER: [Work.TRANSFER],
    Cause.COMMUNICATION: [Work.COLLECTIVE],
    Cause.COMPUTE: [Work.KERNEL, Work.COPY, Work.FILL],
}


class Segments(msgspec.Struct, frozen=True):
    """Every nanosecond of the steps, once."""

    start: Ints
    length: Ints
    step: Ints
    cause: Ints
    work: Ints  # the device work that is running, or NONE while the device idles
    # The host's moment that is responsible: the launch of the running work, else the segment's own start.
    crew: Ints
    host_time: Ints  # NONE for work whose launch is not on record
    activity: Timeline  # what the main crew was doing, whether or not the device waited for it

    def by_cause(self, keys: Ints, size: int) -> Ints:
        """Nanoseconds as a matrix, one row for each key and one column for each cause."""
        cells = np.where(keys == NONE, NONE, keys.astype(np.int64) * len(Cause) + self.cause)
        return sum_by(cells, self.length, size * len(Cause)).reshape(size, len(Cause))


def unexplained_segments(events: Events, bounds: StepBounds) -> Segments:
    """For a job whose device is not on record: nothing that the host did tells where the time went."""
    start, length, step = _cut(bounds, [])
    cause, nothing = np.full(len(start), Cause.UNATTRIBUTED), np.full(len(start), NONE)
    return Segments(
        start,
        length,
        step,
        cause,
        nothing,
        np.full(len(start), events.main_thread),
        nothing,
        Timeline.paint(Cause.UNATTRIBUTED, []),
    )


def cpu_segments(events: Events, bounds: StepBounds, cuts: list[Ints]) -> Segments:
    activity = Activity(events, events.main_thread).on_cpu()
    start, length, step = _cut(bounds, [activity.edges, *cuts])
    crew = np.full(len(start), events.main_thread)
    return Segments(start, length, step, activity.at(start), np.full(len(start), NONE), crew, start, activity)


def device_segments(events: Events, rows: Ints, bounds: StepBounds, cuts: list[Ints]) -> Segments:
    """`rows` is the work of one device. While it idles, the thread that feeds it next is the cause."""
    host, device = events.host, events.device
    launch = device.launch[rows]
    feeder = take(events.crew, take(host.thread, launch), events.main_thread).astype(host.thread.dtype)
    launched_at = device.queued[rows]
    activities = activities_of(events, rows, feeder)
    work_start, work_end = device.start[rows], device.end[rows]
    waited_for = launched_at[(launched_at < work_start) & (launched_at > np.append(-FOREVER, work_end[:-1]))]
    edges = [work_start, work_end, waited_for, *cuts, *(each.edges for each in activities.values())]
    start, length, step = _cut(bounds, edges)

    upcoming = np.searchsorted(work_start, start, side="right").astype(np.int32)
    crew = np.append(feeder, feeder.dtype.type(events.main_thread))[upcoming]
    cause = np.empty(len(start), dtype=np.int8)
    for key, own in groups(crew) if len(activities) > 1 else [(events.main_thread, slice(None))]:
        cause[own] = activities[key].at(start[own])
    queued = start >= np.append(launched_at, FOREVER)[upcoming]
    cause[queued & (cause != Cause.PROFILER)] = Cause.UNATTRIBUTED

    work = np.full(len(start), NONE, dtype=np.int32)
    for busy_cause, kinds in _BUSY_CAUSES.items():
        if (of_kind := np.logical_or.reduce([device.work[rows] == kind for kind in kinds])).any():
            running = _running(work_start, work_end, of_kind, upcoming - 1, start)
            busy = running != NONE
            work[busy], cause[busy], crew[busy] = rows[running[busy]], busy_cause, feeder[running[busy]]
    host_time = np.where(work == NONE, start, take(events.launch_time, work))
    cause[(work != NONE) & preparing(events).covers(host_time)] = Cause.STARTUP
    return Segments(start, length, step, cause, work, crew, host_time, activities[events.main_thread])


def _cut(bounds: StepBounds, edges: list[Ints]) -> tuple[Ints, Ints, Ints]:
    points = distinct(np.concatenate([bounds.start, bounds.end, *edges]))
    step = np.searchsorted(bounds.start, points[:-1], side="right") - 1
    within = np.flatnonzero(points[:-1] < take(bounds.end, step, -FOREVER))
    return points[within], points[within + 1] - points[within], step[within].astype(np.int32)


def _running(start: Ints, end: Ints, wanted: Mask, latest_begun: Ints, times: Ints) -> Ints:
    """For each time, the wanted work that is running then and ends last, or NONE."""
    end = np.where(wanted, end, -FOREVER)
    reach = np.maximum.accumulate(end)
    holder = np.maximum.accumulate(np.where(end == reach, np.arange(len(start)), NONE))
    return np.where(times < take(reach, latest_begun, -FOREVER), take(holder, latest_begun), NONE)

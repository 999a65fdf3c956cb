"""The tracks that an export adds: steps, the ledger, and a run's lines and modules."""

from collections.abc import Iterator

import msgspec
import numpy as np

from torchwhy.analysis.account import Account
from torchwhy.analysis.causes import Cause
from torchwhy.analysis.steps import Status
from torchwhy.analysis.stretches import stretches_of
from torchwhy.trace.arrays import Ints, groups
from torchwhy.trace.columns import Spans
from torchwhy.trace.events import Events
from torchwhy.trace.intervals import Intervals


class Track(msgspec.Struct, frozen=True):
    """Times count from the trace's origin."""

    title: str
    slices: Iterator[tuple[str, int, int]]


def added_tracks(events: Events, account: Account) -> list[Track]:
    bounds, asked = account.bounds, np.flatnonzero(account.status != Status.SKIPPED)
    whole = stretches_of(account.segments)
    part = whole.only(Intervals.union(bounds.start[asked], bounds.end[asked]).covers(whole.start))
    subject = "CPU" if account.device is None else "GPU"
    tracks = [_track(f"Ledger: {subject} time by cause", [c.key for c in Cause], part.cause, part.start, part.end)]
    if events.steps.source != "window":
        names = [f"Step {number}" for number in events.steps.number.tolist()]
        tracks.insert(0, _track("Steps", names, asked, bounds.start[asked], bounds.end[asked]))
    host_time = Intervals.union(events.steps.start[asked], events.steps.end[asked])
    for title, spans in (("Source lines", events.lines), ("Modules", events.logged_modules)):
        if spans is not None:
            tracks += _by_thread(title, spans.subset(host_time.overlap(spans.start, spans.end) > 0), events)
    return tracks


def _by_thread(title: str, spans: Spans, events: Events) -> Iterator[Track]:
    for thread, rows in groups(spans.thread):
        own = title if thread == events.main_thread else f"{title}, thread {events.thread_ids[thread]}"
        yield _track(own, spans.names, spans.name[rows], spans.start[rows], spans.end[rows])


def _track(title: str, names: list[str], name: Ints, start: Ints, end: Ints) -> Track:
    return Track(title, zip(map(names.__getitem__, name.tolist()), start.tolist(), end.tolist(), strict=True))

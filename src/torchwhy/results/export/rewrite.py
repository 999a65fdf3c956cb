"""Decides what becomes of each event of the input: kept, moved to another track, cut or left out."""

from collections.abc import Iterator, Sequence
from copy import copy
from itertools import islice, pairwise
from typing import Any

import numpy as np
from msgspec import UNSET

from torchwhy.analysis.account import account_for
from torchwhy.analysis.scope import Scope
from torchwhy.analysis.stacking import stack
from torchwhy.analysis.stretches import stretches_of
from torchwhy.analysis.views import Selection
from torchwhy.read.batch import GROUPS, NO_TIME, Track
from torchwhy.read.decode import decode_file
from torchwhy.read.device import gather_device
from torchwhy.read.gather import FARTHEST_NS, Gathered, Table, select
from torchwhy.read.host import gather_host
from torchwhy.read.merged import rank_of_tracks
from torchwhy.read.raw_events import RawEvent, metadata, raw_events, stamp
from torchwhy.results.export.crossings import frame_cuts, nested_levels
from torchwhy.results.export.cut import Cut
from torchwhy.results.export.spare_tracks import SpareTracks
from torchwhy.results.export.tracks import added_tracks
from torchwhy.trace.arrays import NONE, distinct
from torchwhy.trace.events import Events
from torchwhy.trace.names import STEP_PREFIX

OWN_PID = 2**22 + 7  # above any that Linux gives; exporting an export replaces this process
CHUNK_EVENTS = 10_000


_SLACK_NS = 3600 * 10**9  # an event this far from all the work has a false time

_EXACT_BELOW_NS = 2**50  # from about here, a double of microseconds times 1,000 can be a nanosecond off
_SURROUNDING = ("frame", "label", "span")  # these begin long before a step, and say what it lies in


class Rewriter:
    """Times are nanoseconds from the files' common base, as the reader counts them."""

    def __init__(self, events: Events, scope: Scope) -> None:
        self._events, self._account = events, account_for(events, scope)
        files = [decode_file(path) for path in events.files]
        gathered = Gathered(files)
        host, work = gather_host(gathered), gather_device(gathered)
        self._files = [(file.path, file.header.base_ns - gathered.base_ns) for file in files]
        self._origin = events.origin_ns - gathered.base_ns
        self._cut = None if scope.steps is None else Cut(Selection(events, scope), self._account, self._origin)

        hidden = np.zeros(len(gathered.tracks), dtype=bool)
        if (ranks := rank_of_tracks(gathered, host, work)) is not None:
            hidden = (ranks != events.rank) & (ranks != NONE)
        if scope.device is not None:
            hidden[work["track"][work["device"] != scope.device]] = True
        self._hidden_pids = {OWN_PID, *(gathered.tracks[track][0] for track in np.flatnonzero(hidden))}
        self._streams = {gathered.tracks[track] for track in distinct(work["track"])}
        self._spare = SpareTracks(gathered.tracks, self._streams)
        self._spare.place(work, stack(work["track"], work["start"], work["end"]))
        self._frame_cuts = self._untangle(gathered, host)
        self._stream_labels: list[tuple[RawEvent, int, int]] = []

        starts = np.append(host["start"], work["start"])
        self._plausible = range(int(starts.min()) - _SLACK_NS, int(starts.max()) + _SLACK_NS)
        # Viewers read times as doubles, which round large ones until neighbours overlap.
        edges = np.append(starts, stretches_of(self._account.segments).start + self._origin)
        too_fine = starts.max() > _EXACT_BELOW_NS and (edges % 1000).any()
        self._zero = self._plausible.start // 10**9 * 10**9 if too_fine else 0
        self._base_ns = gathered.base_ns + self._zero

    def _untangle(self, gathered: Gathered, host: Table) -> dict[tuple[Track, int, int], list[int]]:
        """Move what crosses its own kind, and return where frames are to be cut."""
        nested = []
        for table, frames in ((gathered.table(["frame"]), True), (host, False)):
            spans = {column: table[column] for column in ("track", "start", "end")}
            self._spare.place(spans, level := nested_levels(spans), frames)
            nested.append(select(spans, level == 0))
        return {(gathered.tracks[track], start, end): cuts for (track, start, end), cuts in frame_cuts(*nested).items()}

    def header(self) -> dict[str, Any]:
        """Only what the reader uses. The rest of a trace's header can hold secrets."""
        events = self._events
        devices = [
            {"id": n, "name": name, "computeMajor": events.compute_major} for n, name in events.device_names.items()
        ]
        header = {"schemaVersion": 1, "displayTimeUnit": "ms", "baseTimeNanoseconds": self._base_ns}
        rank = (
            {} if events.rank is None else {"distributedInfo": {"rank": events.rank, "world_size": events.world_size}}
        )
        cut = {} if events.complete else {"sourceWasCutOff": True}
        # The generator comes first: by it, a later export knows that it may replace this file.
        return {"generator": "torchwhy export", **header, "deviceProperties": devices, **rank, **cut}

    def chunks(self) -> Iterator[list[RawEvent]]:
        for path, offset in self._files:
            for events, starts in raw_events(path):
                pairs = zip(events, starts, strict=True)
                yield [kept for event, start in pairs for kept in self._mend(event, start, offset)]
        added = self._added()
        while chunk := list(islice(added, CHUNK_EVENTS)):
            yield chunk

    def _mend(self, event: RawEvent, start: int, offset: int) -> Sequence[RawEvent]:
        """What is written in the event's place."""
        if not event.ph or event.pid in self._hidden_pids:
            return ()
        event.cat = event.cat or UNSET
        if event.ph == "M":
            event.ts = UNSET
            return (event,)
        length = event.dur if isinstance(event.dur, float) else NONE
        if start == NO_TIME or start + offset not in self._plausible:
            return ()
        if event.ph == "X" and not 0 <= length < FARTHEST_NS / 1000:
            return ()
        start += offset
        track, end = (event.pid, event.tid), start + (round(length * 1000) if event.ph == "X" else 0)
        if track in self._streams and event.ph == "X" and event.cat and event.cat not in GROUPS:
            self._put_label_aside(event, start, end)
            return ()
        frame, spare = GROUPS.get(event.cat or "") == "frame", self._spare
        event.tid = spare.for_slice(track, start, end, frame) if event.ph == "X" else spare.for_arrow(track, start)
        if track in self._streams:
            return () if self._cut and start not in self._cut.work_starts else (self._timed(event, start, end),)
        if frame and (cuts := self._frame_cuts.get((track, start, end))):
            pieces = (self._on_host(event, *piece) for piece in pairwise([start, *cuts, end]))
            return [self._timed(copy(event), *piece) for piece in pieces if piece]
        return (self._timed(event, *kept),) if (kept := self._on_host(event, start, end)) else ()

    def _timed(self, event: RawEvent, start: int, end: int) -> RawEvent:
        event.ts, event.dur = stamp(start - self._zero), (end - start) / 1000 if event.ph == "X" else UNSET
        return event

    def _put_label_aside(self, event: RawEvent, start: int, end: int) -> None:
        """The reader does not keep these, so which of them cross is known only at the end."""
        if kept := self._cut.device.clip(start, end) if self._cut else (start, end):
            event.args = event.args and event.args.copy()  # or it would keep its whole chunk
            self._stream_labels.append((self._timed(event, *kept), *kept))

    def _placed_labels(self) -> Iterator[RawEvent]:
        codes = {track: code for code, track in enumerate(self._streams)}
        rows = [(codes[event.pid, event.tid], start, end) for event, start, end in self._stream_labels]
        spans = dict(zip(("track", "start", "end"), np.array(rows, dtype=np.int64).reshape(-1, 3).T, strict=True))
        for (event, _, _), level in zip(self._stream_labels, nested_levels(spans).tolist(), strict=True):
            event.tid = self._spare.for_label((event.pid, event.tid), level)
            yield event

    def _on_host(self, event: RawEvent, start: int, end: int) -> tuple[int, int] | None:
        if not self._cut:
            return start, end
        if GROUPS.get(event.cat or "") in _SURROUNDING and end > start and not event.name.startswith(STEP_PREFIX):
            return self._cut.host.clip(start, end)
        return (start, end) if self._cut.host.holds(start) else None

    def _added(self) -> Iterator[RawEvent]:
        yield from self._placed_labels()
        yield from self._spare.titles()
        yield metadata("process_name", OWN_PID, 0, name="torchwhy")
        yield metadata("process_sort_index", OWN_PID, 0, sort_index=-1)
        for tid, track in enumerate(added_tracks(self._events, self._account), OWN_PID + 1):
            yield metadata("thread_name", OWN_PID, tid, name=track.title)
            yield metadata("thread_sort_index", OWN_PID, tid, sort_index=tid)
            for name, start, end in track.slices:
                time = stamp(start + self._origin - self._zero)
                yield RawEvent("X", "torchwhy", name, OWN_PID, tid, time, (end - start) / 1000)

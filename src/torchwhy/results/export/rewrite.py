"""Decides what becomes of each event of the input: kept, moved to another track, cut short or left out."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from msgspec import UNSET

from torchwhy.analysis.account import account_for
from torchwhy.analysis.scope import Scope
from torchwhy.analysis.views import Selection
from torchwhy.read.batch import FLOAT_HOLDS_NS_BELOW_US, GROUPS, NO_TIME, Track
from torchwhy.read.decode import decode_file
from torchwhy.read.device import gather_device
from torchwhy.read.gather import FARTHEST_NS, Gathered, select
from torchwhy.read.host import gather_host
from torchwhy.read.merged import rank_of_tracks
from torchwhy.read.raw_events import RawEvent, metadata, raw_events, stamp
from torchwhy.results.export.cut import Cut
from torchwhy.results.export.spare_tracks import SpareTracks
from torchwhy.results.export.tracks import added_tracks
from torchwhy.trace.arrays import NONE, distinct
from torchwhy.trace.events import Events
from torchwhy.trace.names import STEP_PREFIX

OWN_PID = 2**22 + 7  # above any that Linux gives; exporting an export replaces this process
CHUNK_EVENTS = 10_000


_SLACK_NS = 3600 * 10**9  # an event this far from all the work has a false time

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
        self._spare = SpareTracks(gathered.tracks, select(work, ~hidden[work["track"]]))

        starts = np.append(host["start"], work["start"])
        self._plausible = range(int(starts.min()) - _SLACK_NS, int(starts.max()) + _SLACK_NS)
        # Viewers read times as doubles, which round nanoseconds since 1970 until neighbours overlap.
        too_fine = starts.max() > FLOAT_HOLDS_NS_BELOW_US * 1000 and (starts % 1000).any()
        self._zero = self._plausible.start // 10**9 * 10**9 if too_fine else 0
        self._base_ns = gathered.base_ns + self._zero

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
                yield [event for event, start in zip(events, starts, strict=True) if self._mend(event, start, offset)]
        added = self._added()
        while chunk := list(islice(added, CHUNK_EVENTS)):
            yield chunk

    def _mend(self, event: RawEvent, start: int, offset: int) -> bool:
        """Whether the event stays."""
        if not event.ph or event.pid in self._hidden_pids:
            return False
        event.cat = event.cat or UNSET
        if event.ph == "M":
            event.ts = UNSET
            return True
        length = event.dur if isinstance(event.dur, float) else NONE
        if start == NO_TIME or start + offset not in self._plausible:
            return False
        if event.ph == "X" and not 0 <= length < FARTHEST_NS / 1000:
            return False
        start += offset
        span = start, start + (round(length * 1000) if event.ph == "X" else 0)
        kept = self._on_stream(event, *span) if (event.pid, event.tid) in self._streams else self._on_host(event, *span)
        if kept:
            event.ts, event.dur = stamp(kept[0] - self._zero), (kept[1] - kept[0]) / 1000 if event.ph == "X" else UNSET
        return bool(kept)

    def _on_stream(self, event: RawEvent, start: int, end: int) -> tuple[int, int] | None:
        track: Track = event.pid, event.tid
        if event.ph == "X" and event.cat and event.cat not in GROUPS:
            if kept := self._cut.device.clip(start, end) if self._cut else (start, end):
                event.tid = self._spare.for_label(track)
            return kept
        if self._cut and start not in self._cut.work_starts:
            return None
        event.tid = self._spare.for_work(track, start, end) if event.ph == "X" else self._spare.for_arrow(track, start)
        return start, end

    def _on_host(self, event: RawEvent, start: int, end: int) -> tuple[int, int] | None:
        if not self._cut:
            return start, end
        if GROUPS.get(event.cat or "") in _SURROUNDING and end > start and not event.name.startswith(STEP_PREFIX):
            return self._cut.host.clip(start, end)
        return (start, end) if self._cut.host.holds(start) else None

    def _added(self) -> Iterator[RawEvent]:
        yield from self._spare.titles()
        yield metadata("process_name", OWN_PID, 0, name="torchwhy")
        yield metadata("process_sort_index", OWN_PID, 0, sort_index=-1)
        for tid, track in enumerate(added_tracks(self._events, self._account), OWN_PID + 1):
            yield metadata("thread_name", OWN_PID, tid, name=track.title)
            yield metadata("thread_sort_index", OWN_PID, tid, sort_index=tid)
            for name, start, end in track.slices:
                time = stamp(start + self._origin - self._zero)
                yield RawEvent("X", "torchwhy", name, OWN_PID, tid, time, (end - start) / 1000)

"""Decoded files to the events of one process."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from torchwhy.errors import TorchwhyError
from torchwhy.read import device as device_reader
from torchwhy.read.call_stacks import frames_from_call_stacks
from torchwhy.read.decode import DecodedFile
from torchwhy.read.gather import Gathered, Table, keep_rows, reorder
from torchwhy.read.health import file_notes
from torchwhy.read.host import build_host, gather_host
from torchwhy.read.lookalikes import EXPORT_HINT
from torchwhy.read.merged import rank_of_tracks
from torchwhy.read.ranks import choose_rank
from torchwhy.trace.arrays import FOREVER, NONE, Mask, distinct, take
from torchwhy.trace.columns import HostEvents, MemoryEvents, Spans
from torchwhy.trace.events import Events
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.kinds import Kind, Note, Role


class Assembly:
    """Several files are cycles of one process. One file can hold several ranks."""

    def __init__(self, files: Sequence[DecodedFile]) -> None:
        self.files = files
        self.gathered = gathered = Gathered(files)
        self._tables = host, device = gather_host(gathered), device_reader.gather_device(gathered)
        self.health = list(file_notes(files, gathered.misplaced))
        if "counters" in gathered.groups and not len(device["start"]):
            self.health.append(Note("counters-only", "This trace holds hardware counters in place of kernel timings."))
        self.totals = device_reader.device_totals(device)
        self._track_ranks = rank_of_tracks(gathered, host, device)
        ranks = [] if files[0].header.rank is None else [files[0].header.rank]
        if self._track_ranks is not None:
            ranks = sorted(set(self._track_ranks[distinct(host["track"])].tolist()) - {NONE})
        self.ranks = ranks
        self._shared: dict[str, Table] = {}

    def table_of(self, group: str, **defaults: int) -> Table:
        """A group that is gathered when first asked for. The ranks of a merged file each get a copy."""
        if self._track_ranks is None:
            return self.gathered.table([group], **defaults)
        if group not in self._shared:
            self._shared[group] = self.gathered.table([group], **defaults)
        return dict(self._shared[group])

    def events(self, rank: int | None = None, keep: Intervals | None = None) -> Events:
        """`keep` drops what the host began outside it (epoch ns). With one rank, this can be called only once."""
        rank = choose_rank(self.files[0].path, self.ranks, rank)
        host, device = self._tables
        if self._track_ranks is None:  # The tables are changed in place, so that they are never held twice.
            return _events(self, host, device, np.ones(len(self.gathered.tracks), dtype=bool), rank, keep)
        return _events(self, dict(host), dict(device), self._track_ranks == rank, rank, keep)


def _events(
    assembly: Assembly, host_table: Table, device_table: Table, in_rank: Mask, rank: int | None, keep: Intervals | None
) -> Events:
    files, gathered = assembly.files, assembly.gathered

    def own_rows(table: Table) -> Table:
        rows = in_rank[table["track"]]
        if keep is not None:
            rows &= keep.covers(table["start"] + gathered.base_ns)
        return keep_rows(table, rows)

    host_table, device_table = own_rows(host_table), keep_rows(device_table, in_rank[device_table["track"]])
    origin = int(min(table["start"].min(initial=FOREVER) for table in (host_table, device_table)))
    if keep is not None:
        origin = int(keep.start[0]) - gathered.base_ns
    if not (host_table["kind"] != Kind.TOOL).any() and not len(device_table["start"]):
        raise _no_events(files[0], gathered)

    def from_origin(table: Table) -> Table:
        for column in ("start", "end"):
            table[column] = table[column] - origin
        return table

    spans = from_origin(assembly.table_of("span"))["end"]
    recorded_until = int(spans.max()) if len(spans) >= len(files) and spans.max() > 0 else None
    host, host_table = build_host(from_origin(host_table), gathered, recorded_until)
    device_table = from_origin(device_table)
    if "operator_flow" in gathered.groups:
        flows = (assembly.table_of(f, correlation=NONE, is_start=0) for f in ("operator_flow", "launch_flow"))
        launch, queued = device_reader.link_by_flow(device_table, host, *map(from_origin, flows))
    else:
        launch = device_reader.link_by_correlation(device_table, host_table, np.flatnonzero(host.is_call))
        queued = take(host.end, launch, -FOREVER)
    device_table |= {"launch": launch, "queued": queued}
    if keep is not None:
        begins = device_table["start"] + origin + gathered.base_ns
        keep_rows(device_table, (launch != NONE) | keep.covers(begins))
    on_cpu = not (files[0].header.devices or len(device_table["start"]) or host.is_call.any())
    stack = host_table["stack"]

    @cache
    def read_frames() -> Spans:
        if "frame" not in gathered.groups:
            return frames_from_call_stacks(host, stack)
        table = assembly.table_of("frame", name=NONE)
        table = from_origin(keep_rows(table, in_rank[table["track"]]))
        return Spans(gathered.frame_names, table["name"], table["track"], table["start"], table["end"])

    @cache
    def read_memory() -> MemoryEvents:
        columns = ["size", "address", "allocated", "reserved", "device"]
        table = from_origin(own_rows(assembly.table_of("memory", **dict.fromkeys(columns, NONE))))
        reorder(table, np.argsort(table["start"], kind="stable"))
        return MemoryEvents(
            table["track"], table["start"], *(table[column].astype(np.int64, copy=False) for column in columns)
        )

    events = Events(
        host=host,
        device=device_reader.build_device(device_table, gathered),
        read_frames=read_frames,
        read_memory=read_memory,
        files=[file.path for file in files],
        thread_ids=[str(tid) for _, tid in gathered.tracks],
        device_names=files[0].header.devices,
        compute_major=files[0].header.compute_major,
        windows=_windows(host, host_table, device_table),
        host_end=int(host.end.max(where=_is_the_jobs(host), initial=0)) or FOREVER,
        origin_ns=gathered.base_ns + origin,
        # The profiler writes its own span after the host's events, and only a device's follow it.
        complete=all(file.has_all_events for file in files) or (len(spans) >= len(files) and on_cpu),
        has_frames="frame" in gathered.groups,
        totals=assembly.totals,
        rank=rank,
        world_size=files[0].header.world_size,
        ranks=assembly.ranks,
        health=list(assembly.health),
    )
    for table in (host_table, device_table):  # The assembly lives on for frames and memory, and the ids need not.
        table.clear()
    return events


def _is_the_jobs(host: HostEvents) -> Mask:
    return np.asarray((host.kind != Kind.TOOL) & (host.role != Role.PROFILER) & host.finished)


def _windows(host: HostEvents, host_table: Table, device: Table) -> Intervals:
    """From the first to the last thing that the job did in each file.

    The profiler's own span is no guide: it includes the time that the profiler took to start and stop.
    """
    own = _is_the_jobs(host)
    if not own.any() and not len(device["start"]):
        own = ~own
    tables = (host_table, own), (device, np.ones(len(device["start"]), dtype=bool))
    found = []
    for file in range(max(table["file"].max(initial=0) for table, _ in tables) + 1):
        parts = [(table, rows & (table["file"] == file)) for table, rows in tables]
        first = min(table["start"].min(where=rows, initial=FOREVER) for table, rows in parts)
        last = max(table["end"].max(where=rows, initial=-FOREVER) for table, rows in parts)
        found += [(first, last)] if first <= last else []
    bounds = np.array(found or [(0, 1)])
    return Intervals.union(bounds[:, 0], np.maximum(bounds[:, 1], bounds[:, 0] + 1))


def _no_events(file: DecodedFile, gathered: Gathered) -> TorchwhyError:
    if not file.has_all_events:
        return TorchwhyError(f"{file.path} is cut off before its first operator. Copy or export it again.")
    if gathered.misplaced or any(batch.repairs["dropped"] for batch in file.batches):
        return TorchwhyError(f"{file.path} has no event with a readable name and time. {EXPORT_HINT}")
    if "uncategorised" in gathered.groups or any(batch.foreign for batch in file.batches):
        return TorchwhyError(f"{file.path} is a Chrome trace, but not from PyTorch's profiler. {EXPORT_HINT}")
    return TorchwhyError(
        f"{file.path} is a trace with no operators or kernels in it. Record while the model runs; "
        "with a schedule, the loop must reach the active steps."
    )

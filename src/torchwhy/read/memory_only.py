"""Inputs that know about memory and hold no timings: a snapshot, or a run that died before its first step."""

from pathlib import Path

import numpy as np

from torchwhy.trace.columns import DeviceWork, HostEvents, MemoryEvents, Spans, no_rows
from torchwhy.trace.events import Events
from torchwhy.trace.intervals import Intervals


def load_snapshot(path: Path) -> Events:
    from torchwhy.read.snapshot import read_snapshot

    snapshot = read_snapshot(path)
    events = without_timings(path, snapshot.memory)
    events.stacks, events.failure, events.known_steps = snapshot.stacks, snapshot.failure, snapshot.steps
    return events


def without_timings(path: Path, memory: MemoryEvents | None = None) -> Events:
    memory = memory or no_rows(MemoryEvents)
    end = int(memory.time.max(initial=0)) + 1
    host = no_rows(HostEvents)
    host.texts, host.finished = [b""], np.empty(0, dtype=bool)
    return Events(
        host=host,
        device=no_rows(DeviceWork),
        read_frames=lambda: no_rows(Spans),
        read_memory=lambda: memory,
        files=[path],
        thread_ids=[""],
        device_names={},
        compute_major=0,
        windows=Intervals.span(0, end),
        host_end=end,
        origin_ns=0,
        complete=True,
        has_frames=False,
        has_timings=False,
        totals=None,
        rank=None,
        world_size=1,
        ranks=[],
        health=[],
    )

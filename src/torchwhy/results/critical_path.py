"""The critical path as a polars frame."""

import numpy as np
import polars as pl

from torchwhy.analysis.critical_path import critical_path
from torchwhy.analysis.dependencies import find_dependencies
from torchwhy.analysis.scope import choose_device
from torchwhy.analysis.steps import follow_device
from torchwhy.trace.arrays import NONE
from torchwhy.trace.events import Events


def critical_path_frame(events: Events, device: int | None) -> pl.DataFrame:
    rows = np.flatnonzero(events.device.device == choose_device(events, device))
    bounds = follow_device(events, rows)
    path = critical_path(find_dependencies(events, rows), int(bounds.start[0]), int(bounds.end[-1]))
    work = [None if row == NONE else row for row in path.work.tolist()]
    return pl.DataFrame(
        {
            "start_ns": path.start,
            "duration_ns": path.end - path.start,
            "name": ["(host)" if row is None else events.device.names[events.device.name[row]] for row in work],
            "work": pl.Series(work, dtype=pl.Int64),
        }
    )

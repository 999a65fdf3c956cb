"""The chain of host time and device work that decided when the trace ended."""

from bisect import bisect_right

import msgspec
import numpy as np

from torchwhy.analysis.dependencies import Dependencies
from torchwhy.trace.arrays import FOREVER, NONE, Ints, take


class CriticalPath(msgspec.Struct, frozen=True):
    """Links in order, each beginning where the last ended. A piece of work includes its delay in starting."""

    start: Ints
    end: Ints
    work: Ints  # a row of the device table, or NONE for time on the host


def critical_path(links: Dependencies, start: int, end: int) -> CriticalPath:
    """Walks back from `end`, each time to whatever finished last of the things that were waited for."""
    previous_end, other_end = take(links.end, links.previous, -FOREVER), take(links.end, links.other, -FOREVER)
    blocker = np.where(other_end > previous_end, links.other, links.previous)
    blocker[np.maximum(previous_end, other_end) <= links.issued] = NONE
    waited = np.flatnonzero((links.sync_wait_end > links.sync_start) & (links.sync_target != NONE))
    waited = waited[np.argsort(links.sync_wait_end[waited], kind="stable")]
    wait_ends, targets = links.sync_wait_end[waited].tolist(), links.sync_target[waited].tolist()
    blockers, ends, issued = blocker.tolist(), links.end.tolist(), links.issued.tolist()

    chain: list[tuple[int, int, int]] = []
    now, waits_left = end, len(wait_ends)
    work = next(iter(np.flatnonzero(links.end == end).tolist()), NONE)
    while now > start:
        if work == NONE:
            waits_left = bisect_right(wait_ends, now, hi=max(waits_left, 0)) - 1
            since, following = (wait_ends[waits_left], targets[waits_left]) if waits_left >= 0 else (start, NONE)
        else:
            following = blockers[work]
            since = issued[work] if following == NONE else ends[following]
        if (since := max(since, start)) < now:
            chain.append((since, now, work))
            now = since
        work = following
    first, last, position = np.array(chain[::-1], dtype=np.int64).reshape(-1, 3).T
    return CriticalPath(first, last, take(links.rows, position))

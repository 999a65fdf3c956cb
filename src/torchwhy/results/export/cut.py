"""Cuts a trace's events down to some steps."""

from bisect import bisect_right

from torchwhy.analysis.account import Account
from torchwhy.analysis.steps import Status
from torchwhy.analysis.views import Selection
from torchwhy.trace.arrays import Ints
from torchwhy.trace.intervals import Intervals


class Window:
    """Stretches of time, asked about one event at a time."""

    def __init__(self, start: Ints, end: Ints) -> None:
        time = Intervals.union(start, end)
        self._starts: list[int] = time.start.tolist()
        self._ends: list[int] = time.end.tolist()

    def holds(self, time: int) -> bool:
        position = bisect_right(self._ends, time)
        return position < len(self._starts) and self._starts[position] <= time

    def clip(self, start: int, end: int) -> tuple[int, int] | None:
        """From the first to the last moment of a span that lies inside."""
        first, last = bisect_right(self._ends, start), bisect_right(self._starts, end - 1) - 1
        return (max(start, self._starts[first]), min(end, self._ends[last])) if first <= last else None


class Cut:
    """The host's time in the chosen steps, and the work that they launched, however late it ran."""

    def __init__(self, selection: Selection, account: Account, origin: int) -> None:
        asked, bounds = account.status != Status.SKIPPED, account.bounds
        self.host = Window(selection.time.start + origin, selection.time.end + origin)
        self.device = Window(bounds.start[asked] + origin, bounds.end[asked] + origin)
        self.work_starts = set((selection.events.device.start[selection.work] + origin).tolist())

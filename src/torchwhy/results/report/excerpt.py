"""How much of a trace the timeline holds. A large one has some steps in full, and an outline of the rest."""

import msgspec
import numpy as np

from torchwhy.analysis.account import Account
from torchwhy.analysis.sample import choose_sample
from torchwhy.analysis.steps import Status
from torchwhy.trace.arrays import FOREVER, Ints, Mask
from torchwhy.trace.events import Events
from torchwhy.wording import counted, duration

MAX_EVENTS = 300_000  # operators, calls and kernels
OUTLINE_EVENTS = 10_000  # of each sort


class Excerpt(msgspec.Struct, frozen=True):
    start: int
    end: int
    full_start: int
    full_end: int
    note: str  # what is in full; empty if all is

    def in_full(self, start: Ints, end: Ints) -> Mask:
        return np.asarray((start <= self.full_end) & (end >= self.full_start))

    def keep(self, start: Ints, end: Ints, most: int | None = None) -> Mask:
        """The spans to show. Only the shortest are left out, so what a shown span lies in is shown too."""
        full, length = self.in_full(start, end), end - start
        outside = (start < self.end) & (end > self.start) & ~full
        return _longest(length, full, most or MAX_EVENTS) | _longest(length, outside, OUTLINE_EVENTS)


def _longest(length: Ints, among: Mask, most: int) -> Mask:
    lengths = length[among]
    return among if len(lengths) <= most else among & (length > np.partition(lengths, -most - 1)[-most - 1])


def choose_excerpt(events: Events, account: Account) -> Excerpt:
    steps, bounds = events.steps, account.bounds
    asked = np.flatnonzero(account.status != Status.SKIPPED)
    start, end = int(steps.start[asked[0]]), int(bounds.end[asked[-1]])
    if len(asked) == len(steps):
        start, end = min(start, int(events.windows.start[0])), max(end, int(events.windows.end[-1]))
    end = max(end, start + 1)
    times = np.concatenate([events.host.start, events.device.start])
    times = times[(times >= start) & (times <= end)]
    if len(times) <= MAX_EVENTS:
        return Excerpt(start, end, start, end, "")

    # The findings' evidence lies in the sample, so the full part begins there, or as soon before as fills the budget.
    times = np.append(np.sort(times), FOREVER)
    first = min(int(np.searchsorted(times, choose_sample(events, account).start)), len(times) - 1 - MAX_EVENTS)
    full_start, full_end = int(times[first]), min(int(times[first + MAX_EVENTS]), end)
    earliest = int(times[first - 1]) if first else -FOREVER
    whole = np.flatnonzero((steps.start > earliest) & (bounds.end <= full_end))
    if len(whole):
        full_start, full_end = int(steps.start[whole[0]]), int(bounds.end[whole[-1]])
        low, high = steps.number[whole[[0, -1]]].tolist()
        part = f"Step {low} is" if len(whole) == 1 else f"Steps {low} to {high} are"
        part += f" shown in full ({len(whole):,} of {counted(len(asked), 'step')})."
    else:
        inside = np.flatnonzero((steps.start < full_end) & (bounds.end > full_start))
        place = "the recording" if steps.source == "window" or not len(inside) else f"step {steps.number[inside[0]]}"
        part = f"Only {duration((full_end - full_start) / 1e6)} of {place} are shown in full."
    others = "" if len(asked) == 1 else " To see other steps in full, write a report with --steps."
    rest = "The hatched rest shows only the longest events, with the causes summed. The figures count every event."
    return Excerpt(start, end, full_start, full_end, f"{part} {rest}{others}")

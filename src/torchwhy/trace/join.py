"""Carries what a detail window knows onto the steps of a light window, whose timings are the true ones.

Operators that the two have in common pin one clock to the other, and the time between is stretched to fit.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from torchwhy.trace.arrays import NONE, Ints, Mask, find, places_in_runs
from torchwhy.trace.columns import Spans
from torchwhy.trace.events import Events
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.kinds import Role

MIN_MATCHED_SHARE = 0.5
# A stretch this much longer than in the detail window holds something that the detail window never saw.
STRETCH_RATIO = 3
STRETCH_NS = 250_000
# Besides operators and labels. These calls are often made straight from the user's code.
_LANDMARKS = Role.INPUT, Role.OPTIMIZER, Role.ZERO_GRAD, Role.GRAPH_LAUNCH, Role.SYNC, Role.ALLOCATION


class StepMatch(msgspec.Struct, frozen=True):
    light_rows: Ints
    detail_rows: Ints
    light_times: Ints
    detail_times: Ints
    doubtful: Mask  # for each stretch between two pinned times

    def carry(self, spans: Spans) -> tuple[Ints, Ints, Ints]:
        """Which of the detail window's spans lie in this step, and their start and end on the light clock."""
        first, last = self.detail_times[0], self.detail_times[-1]
        rows = np.flatnonzero((spans.start < last) & (spans.end > first))
        start, end = self._light_time(spans.start[rows], 1), self._light_time(spans.end[rows], 0)
        return rows[start < end], start[start < end], end[start < end]

    def _light_time(self, times: Ints, side: int) -> Ints:
        """In a doubtful stretch a span begins after it or ends before it, so only one that covers it claims it."""
        times = np.clip(times, self.detail_times[0], self.detail_times[-1])
        stretch = np.minimum(np.searchsorted(self.detail_times, times, side="right"), len(self.doubtful)) - 1
        share = (times - self.detail_times[stretch]) / np.maximum(np.diff(self.detail_times)[stretch], 1)
        share = np.where(self.doubtful[stretch] & (share > 0) & (share < 1), side, share)
        return np.asarray(self.light_times[stretch] + (share * np.diff(self.light_times)[stretch]).astype(np.int64))


def match_steps(light: Events, detail: Events) -> list[StepMatch]:
    """Each light step with the detail step that is most like it, if any is."""
    codes = {name: code for code, name in enumerate(light.host.names)}
    as_light = np.array([codes.get(name, len(codes) + n) for n, name in enumerate(detail.host.names)], dtype=np.int64)
    examples = _rows_by_step(detail)
    lengths = np.maximum(detail.steps.end - detail.steps.start, 1)
    matches = []
    for step, rows in enumerate(_rows_by_step(light)):
        tries = [align(light.host.name[rows], as_light[detail.host.name[example]]) for example in examples]
        if not tries:
            break
        # Of steps with the same operators, the one of most similar length: it has the same stalls.
        unlike = np.abs(np.log(lengths / max(light.steps.end[step] - light.steps.start[step], 1))).tolist()
        _, _, best = max((2 * len(tries[n][0]) - len(examples[n]), -unlike[n], n) for n in range(len(tries)))
        ours, theirs = tries[best]
        if len(ours) >= MIN_MATCHED_SHARE * len(rows):
            unmatched = np.delete(rows, ours)
            matches.append(_pin(light, step, rows[ours], detail, best, examples[best][theirs], unmatched))
    return matches


def carry_spans(spans: Spans, matches: Sequence[StepMatch], threads: Ints) -> Spans:
    """`threads` gives the light window's number for each thread of the spans, or NONE."""
    spans = spans.subset(threads[spans.thread] != NONE)
    nothing = np.empty(0, dtype=np.int64)
    carried = [(nothing, nothing, nothing), *(match.carry(spans) for match in matches)]
    rows, start, end = map(np.concatenate, zip(*carried, strict=True))
    return Spans.ordered(spans.names, spans.name[rows], threads[spans.thread[rows]], start, end)


def align(ours: Ints, theirs: Ints) -> tuple[Ints, Ints]:
    """Positions at which two sequences of names certainly correspond, in order."""
    shorter = min(len(ours), len(theirs))
    head = _common_run(ours[:shorter], theirs[:shorter])
    tail = min(_common_run(ours[::-1][:shorter], theirs[::-1][:shorter]), shorter - head)
    middle, other = ours[head : len(ours) - tail], theirs[head : len(theirs) - tail]
    # In between, the k-th call of a name is the other's k-th, if both have as many.
    partner = find(_occurrence_keys(other), _occurrence_keys(middle))
    found = np.flatnonzero(partner != NONE)
    partner = partner[found]
    in_order = (partner == np.maximum.accumulate(partner)) & (partner == np.minimum.accumulate(partner[::-1])[::-1])
    return (
        np.concatenate([np.arange(head), head + found[in_order], np.arange(len(ours) - tail, len(ours))]),
        np.concatenate([np.arange(head), head + partner[in_order], np.arange(len(theirs) - tail, len(theirs))]),
    )


def _common_run(first: Ints, second: Ints) -> int:
    return int(np.append(first != second, True).argmax())


def _occurrence_keys(names: Ints) -> Ints:
    """A number for (name, how often it occurs, which occurrence this is)."""
    order = np.argsort(names, kind="stable")
    count, place = places_in_runs(names[order])
    keys: Ints = np.empty(len(names), dtype=np.int64)
    keys[order] = (count << 21) + place
    return np.array(keys + (names.astype(np.int64) << 42), dtype=np.int64)


def _rows_by_step(events: Events) -> list[Ints]:
    host, steps = events.host, events.steps
    landmarks = host.is_operator | host.is_user_label | host.having(*_LANDMARKS)
    rows = np.flatnonzero(landmarks & events.on_main_crew)
    rows = rows[np.argsort(host.start[rows], kind="stable")]
    firsts, stops = (np.searchsorted(host.start[rows], edge).tolist() for edge in (steps.start, steps.end))
    return [rows[first:stop] for first, stop in zip(firsts, stops, strict=True)]


def _pin(light: Events, step: int, ours: Ints, detail: Events, example: int, theirs: Ints, extra: Ints) -> StepMatch:
    def times(events: Events, index: int, rows: Ints) -> Ints:
        first, last = events.steps.start[index], events.steps.end[index]
        pins: Ints = np.concatenate([[first], events.host.start[rows], events.host.end[rows], [last]])
        return pins.clip(first, last, out=pins)

    light_times, detail_times = times(light, step, ours), times(detail, example, theirs)
    order = np.lexsort((light_times, detail_times))
    light_times, detail_times = np.maximum.accumulate(light_times[order]), detail_times[order]
    doubtful = np.diff(light_times) > STRETCH_RATIO * np.diff(detail_times) + STRETCH_NS
    unseen = Intervals.union(light.host.start[extra], light.host.end[extra])
    doubtful |= unseen.overlap(light_times[:-1], light_times[1:]) > 0
    return StepMatch(ours, theirs, light_times, detail_times, doubtful)

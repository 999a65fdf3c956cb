"""The difference between two sides, in parts that add up."""

from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

from torchwhy.analysis.diff.breakdown import GRAPH, PROFILER
from torchwhy.analysis.places import group_modules
from torchwhy.results.diff.comparison import Change
from torchwhy.results.diff.sides import Recording, Runs, summed
from torchwhy.results.diff.stalls import stalled_ms
from torchwhy.results.places import line_name, where_of
from torchwhy.trace.run import Site
from torchwhy.wording import NO_LINE

DRIFT = "(the machine's speed)"
UNPROFILED = "(only in the unprofiled steps)"


_Key = TypeVar("_Key", bound=Hashable)


class Splitter:
    """With a `ratio`, B's parts are given at A's speed of the machine, and one more part holds the rest."""

    def __init__(self, a: Runs, b: Runs, lines: Mapping[Site, Site], ratio: float | None) -> None:
        self._a, self._b, self._lines = a, b, lines
        self._unexplained = [side.mean(lambda each: each.breakdown.unexplained_ms) for side in (a, b)]
        self._rest, self._scales = UNPROFILED, (_without_stalls(a), _without_stalls(b))
        if ratio is not None:
            ours, theirs = (side.mean(lambda each: each.own_ms - each.breakdown.unexplained_ms) for side in (a, b))
            self._rest, self._scales = DRIFT, (1, ratio * ours / max(theirs, 1e-9))

    def by_cause(self) -> list[Change]:
        return self._from_ledger(lambda each: each.explanation.ledger_ms, "unattributed")

    def by_phase(self) -> list[Change]:
        if not self._both_have(lambda each: each.explanation.phases_ms):
            return []
        return self._from_ledger(lambda each: each.explanation.phases_ms, "other")

    def by_line(self) -> list[Change]:
        if not self._both_have(lambda each: any(each.breakdown.by_line)):
            return []
        ours, theirs = self._means(lambda each: each.breakdown.by_line)
        ours = summed((site and self._lines.get(site, site), ms) for site, ms in ours.items())
        return self._changes(ours, theirs, _line_change)

    def by_module(self) -> list[Change]:
        if not self._both_have(lambda each: any(each.breakdown.by_module)):
            return []
        sides = self._means(lambda each: each.breakdown.by_module)
        names = [name for name in {**sides[0], **sides[1]} if name]
        group: dict[str | None, str] = dict(zip(names, group_modules(names), strict=True))
        ours, theirs = (
            summed((group.get(name, "(outside any module)"), ms) for name, ms in side.items()) for side in sides
        )
        return self._changes(ours, theirs, _change)

    def by_operator(self) -> list[Change]:
        sides = self._means(lambda each: each.breakdown.by_operator)
        # A replayed kernel has no operator, but the other side may show which ones launch it.
        launchers: dict[str, dict[str, float]] = {}
        for (operator, kernel), ms in (*sides[0].items(), *sides[1].items()):
            if kernel and operator != GRAPH:
                launchers.setdefault(kernel, {})[operator] = ms

        def shares(operator: str, kernel: str) -> dict[str, float]:
            known = launchers.get(kernel, {}) if operator == GRAPH else {}
            return {name: ms / sum(known.values()) for name, ms in known.items() if ms} or {operator: 1}

        ours, theirs = (
            summed((name, ms * share) for key, ms in side.items() for name, share in shares(*key).items())
            for side in sides
        )
        return self._changes(ours, theirs, _change)

    def _both_have(self, test: Callable[[Recording], object]) -> bool:
        return all(map(test, [*self._a.all, *self._b.all]))

    def _means(self, split: Callable[[Recording], Mapping[_Key, float]]) -> list[dict[_Key, float]]:
        return [self._a.means(split), self._b.means(split)]

    def _from_ledger(self, split: Callable[[Recording], Mapping[_Key, float]], holds_unexplained: str) -> list[Change]:
        sides = [{str(key): ms for key, ms in side.items()} for side in self._means(split)]
        for side, unexplained in zip(sides, self._unexplained, strict=True):
            side[holds_unexplained] = side.get(holds_unexplained, 0) - unexplained
        return self._changes(sides[0], sides[1], _change)

    def _changes(
        self, ours: Mapping[_Key, float], theirs: Mapping[_Key, float], change: Callable[[_Key, float, float], Change]
    ) -> list[Change]:
        old, new = self._scales
        changes = [change(key, ours.get(key, 0) * old, theirs.get(key, 0) * new) for key in {**ours, **theirs}]
        changes.sort(key=lambda each: (each.name in (PROFILER, "profiler"), -abs(each.change_ms), each.name))
        rest = self._a.step_ms - sum(each.a_ms for each in changes), self._b.step_ms - sum(e.b_ms for e in changes)
        smallest = 1e-9 * max(self._a.step_ms, self._b.step_ms) + 1e-10
        return [each for each in (*changes, _change(self._rest, *rest)) if abs(each.a_ms) + abs(each.b_ms) > smallest]


def _without_stalls(side: Runs) -> float:
    """The ledger is stretched to the mean step, but stalls that it never saw belong to none of its parts."""
    explained = side.mean(lambda each: each.own_ms - each.breakdown.unexplained_ms)
    stalled = side.mean(stalled_ms)
    return min((side.mean(lambda each: each.own_ms) - stalled) / max(explained, 1e-9), 1) if stalled else 1


def _change(name: str, a_ms: float, b_ms: float) -> Change:
    return Change(name, a_ms, b_ms, b_ms - a_ms)


def _line_change(site: Site | None, a_ms: float, b_ms: float) -> Change:
    where = where_of(site)
    return Change(line_name(where) if where else NO_LINE, a_ms, b_ms, b_ms - a_ms, where)

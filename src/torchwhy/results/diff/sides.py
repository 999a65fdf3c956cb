"""The runs on one side of a comparison, and their means."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property
from statistics import fmean
from typing import TypeVar

import numpy as np

from torchwhy.analysis.account import Account
from torchwhy.analysis.causes import Cause
from torchwhy.analysis.diff.breakdown import Breakdown, Cost, Task, add_cost
from torchwhy.analysis.diff.launches import Launches, launches_of
from torchwhy.analysis.diff.noise import Timing
from torchwhy.results.explain import Examined
from torchwhy.trace.run import Site

_Key = TypeVar("_Key", bound=Hashable)


class Recording:
    def __init__(self, examined: Examined, account: Account) -> None:
        events, explanation = examined.events, examined.explanation
        self.examined, self.events, self.account, self.explanation = examined, events, account, explanation
        ledger: Mapping[str, float] = {str(cause): ms for cause, ms in explanation.ledger_ms.items()}
        self.breakdown = Breakdown(events, account, np.array([ledger.get(cause.key, 0.0) for cause in Cause]))
        self.own_ms = max(explanation.step_ms - ledger.get("profiler", 0), 1e-9)

    @cached_property
    def launches(self) -> Launches:
        return launches_of(self.events, self.account)

    @cached_property
    def timing(self) -> Timing:
        explanation, run = self.explanation, self.events.run
        steps = [step.ms for step in explanation.steps if step.counted]
        if explanation.step_basis == "unprofiled" and run:
            steps = [ns / 1e6 for ns in run.baseline_ns] if explanation.spread.median_ms else []
        return Timing(self.own_ms, steps, min(self.breakdown.device_ms / self.own_ms, 1))


class Runs:
    def __init__(self, name: str, recordings: list[Recording]) -> None:
        self.name, self.all = name, recordings
        self.typical = sorted(recordings, key=lambda each: each.own_ms)[(len(recordings) - 1) // 2]
        self.ranked = sorted(recordings, key=lambda each: each is not self.typical)
        self.step_ms = self.mean(lambda each: each.explanation.step_ms)
        self.device_share = self.mean(lambda each: each.timing.device_share)

    def mean(self, figure: Callable[[Recording], float]) -> float:
        return fmean(map(figure, self.all))

    def means(self, split: Callable[[Recording], Mapping[_Key, float]]) -> dict[_Key, float]:
        return summed((key, ms / len(self.all)) for each in self.all for key, ms in split(each).items())

    def tasks(self, lines: Mapping[Site, Site]) -> dict[Task, Cost]:
        """With each line under the name that `lines` gives it."""
        tasks: dict[Task, Cost] = {}
        for each in self.all:
            for task, cost in each.breakdown.tasks.items():
                renamed = task._replace(site=lines[task.site]) if task.site and task.site in lines else task
                add_cost(tasks, renamed, cost, 1 / len(self.all))
        return tasks

    @property
    def sites(self) -> list[Site]:
        return [site for each in self.all for site in each.breakdown.by_line if site]


def summed(entries: Iterable[tuple[_Key, float]]) -> dict[_Key, float]:
    totals: dict[_Key, float] = {}
    for key, value in entries:
        totals[key] = totals.get(key, 0) + value
    return totals

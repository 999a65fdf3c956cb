"""One recorded variant of an experiment, and short ways to ask about it."""

from functools import cached_property
from pathlib import Path
from statistics import fmean, median
from typing import Any

from torchwhy.analysis.diff.launches import Launches, launches_of
from torchwhy.api import reading
from torchwhy.api.diff import diff
from torchwhy.api.shown import Table
from torchwhy.api.shown_comparison import Comparison
from torchwhy.errors import TorchwhyError
from torchwhy.results.explain import Examined
from torchwhy.trace.public import Trace


class Trial:
    def __init__(self, title: str, folder: Path, examined: Examined, facts: dict[str, Any]) -> None:
        self.title, self.folder, self.facts = title, folder, facts
        if examined.account is None:
            raise TorchwhyError(f"Cannot time {title}. {examined.explanation.summary}")
        self.explanation, self.trace, self._account = examined.explanation, Trace(examined.events), examined.account
        self.on_gpu = self.explanation.subject.device is not None
        self.steps = [step.number for step in self.explanation.steps if step.counted]

    def table(self, **options: Any) -> Table:
        """Of the steps that the explanation counts."""
        return reading.table(self.trace, steps=self.steps, **options)

    def per_step(self, **options: Any) -> list[dict[str, Any]]:
        """The table's rows, with their calls and times per step, and times in milliseconds."""
        columns = self.table(**options).columns
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        for row in rows:
            row["calls"] /= len(self.steps)
            for time in ("self_cpu", "cpu_total", "self_device", "device_total"):
                row[time] = row[f"{time}_us"] / 1000 / len(self.steps)
        return rows

    @cached_property
    def operators(self) -> dict[str, dict[str, Any]]:
        return {row["name"]: row for row in self.per_step()}

    @cached_property
    def launches(self) -> Launches:
        return launches_of(self.trace.events, self._account)

    @property
    def kernel_count(self) -> float:
        return sum(tally.calls for tally in self.launches.kernels.values())

    @property
    def unsteadiness(self) -> float:
        """The mean step over the median one, unprofiled or profiled: far above 1 if some steps were held up."""
        explanation = self.explanation
        profiled = [step.ms for step in explanation.steps if step.counted]
        typical = explanation.spread.median_ms or explanation.step_ms
        return max(fmean(profiled) / median(profiled), explanation.step_ms / typical) if min(profiled) else 1

    def ms(self, cause: Any) -> float:
        return self.explanation.ledger_ms.get(cause, 0)

    def share(self, cause: Any) -> float:
        return self.ms(cause) / (self.explanation.step_ms or 1)

    def against(self, before: "Trial") -> Comparison:
        return diff(before.trace, self.trace)

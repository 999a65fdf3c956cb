"""What the searches for a batch size and for the script's flags share: limits, a ranking and a confirmation."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from statistics import fmean

from torchwhy.analysis.diff.noise import Ratio
from torchwhy.results.tuning import Edit, Fit, Option, Setting
from torchwhy.tune.bench import Bench, Confirmation, Variant
from torchwhy.wording import duration, scaled

MAX_FINALISTS = 3
AMPLE_RUNS = 14


class Fitting(ABC):
    """Subclasses say what to try next, and how to keep the winner."""

    def __init__(self, bench: Bench, start: Variant) -> None:
        self.bench = bench
        self.start = start
        self.tried: list[Variant] = []
        self.ran_out = False
        self._metric = bench.goals.metric
        self._confirmations: dict[Variant, Confirmation] = {}

    @abstractmethod
    def proposals(self) -> Iterator[Variant]:
        """Each has been run by the time that the next is asked for."""

    @abstractmethod
    def settings(self, variant: Variant) -> dict[str, Setting]: ...

    def label(self, variant: Variant) -> str:
        return "as it is" if variant is self.start else variant.label

    def order(self, variant: Variant) -> float:
        """Of the options in the answer: the best first."""
        score = self.score(variant)
        return math.inf if score is None else -score

    @abstractmethod
    def advice(self, best: Variant) -> tuple[list[str], list[Edit]]: ...

    def search(self) -> None:
        bench, whole = self.bench, self._metric is not None
        reserved_pairs = 0 if self._optimises_metric else 2 if bench.left_s > AMPLE_RUNS * self.start.run_seconds else 1
        for variant in self.proposals():
            # With little time, a second option is worth more than a second opinion.
            runs = 1 + 2 * reserved_pairs * (len(self.tried) > 1)
            if bench.left_s < 1.15 * runs * self.start.run_seconds:
                self.ran_out = True
                break
            bench.run(variant, "trial", whole=whole)
            self.tried.append(variant)
        for _ in range(MAX_FINALISTS * (not self._optimises_metric)):
            best = self._leader()
            if best is None or best is self.start or best in self._confirmations:
                break
            self._confirmations[best] = Confirmation()
            bench.confirm(self.start, best, self._confirmations[best], per_sample=True)

    @property
    def _optimises_metric(self) -> bool:
        return self._metric is not None and self._metric.use == "optimise"

    def option(self, variant: Variant) -> Option:
        reports = variant.reports
        fresh = self._confirmations.get(variant)
        timed = fresh.after if fresh and fresh.after else variant.steady
        step_ms = fmean(report.mean_ms for report in timed) if reports else None
        memory = max((report.memory_bytes for report in reports), default=None)
        samples = fmean(report.samples_per_step or 0 for report in timed) if reports else 0
        metric = variant.metric
        excluded = variant.failure if not reports or variant.trials[-1].status != "out-of-time" else None
        if not excluded and step_ms and memory:
            excluded = self.bench.goals.exceeded(memory, step_ms)
        if not excluded and self._metric:
            excluded = self._metric.excludes(metric, self.start.metric)
        return Option(
            label=self.label(variant),
            settings=self.settings(variant),
            step_ms=step_ms,
            samples_per_s=samples / step_ms * 1000 if samples and step_ms else None,
            memory_bytes=memory,
            metric=metric,
            excluded=excluded,
        )

    def score(self, variant: Variant) -> float | None:
        """Higher is better. None if it cannot be chosen."""
        option = self.option(variant)
        if option.excluded or not option.step_ms:
            return None
        if self._metric and self._optimises_metric and option.metric is not None:
            return -option.metric if self._metric.lower_is_better else option.metric
        return option.samples_per_s or 1000 / option.step_ms

    def _leader(self, among: Callable[[Variant], bool] = bool) -> Variant | None:
        options = filter(among, [self.start, *self.tried])
        scores = {each: score for each in options if (score := self.score(each)) is not None}
        return max(scores, key=scores.__getitem__, default=None)

    def best(self) -> Variant | None:
        """The script's own settings stand, if they may, unless others have beaten the noise."""
        if self._optimises_metric or self.score(self.start) is None:
            return self._leader()
        return self._leader(lambda each: each is self.start or self._is_faster(each))

    def _is_faster(self, variant: Variant) -> bool:
        return bool(variant.reports) and self._gain(variant).outcome == "faster"

    def _gain(self, variant: Variant) -> Ratio:
        fresh = self._confirmations.get(variant)
        return fresh.ratio if fresh and fresh.ratio else self.bench.ratio(self.start.steady, variant.steady, True)

    def result(self) -> Fit:
        best = self.best()
        changed = best is not None and best is not self.start
        advice, edits = self.advice(best) if best and changed else ([], [])
        return Fit(
            goal=self._goal(),
            metric=self._metric.name if self._metric else None,
            summary=self._summary(best),
            best=self.option(best) if best else None,
            throughput_gain=1 / self._gain(best).value if best and changed else None,
            advice=advice,
            edits=edits,
            options=[self.option(variant) for variant in [self.start, *sorted(self.tried, key=self.order)]],
        )

    @property
    def _unit(self) -> str:
        return "samples per second" if self.start.reports[0].samples_per_step else "steps per second"

    def _goal(self) -> str:
        goals, metric = self.bench.goals, self._metric
        goal = f"the most {self._unit}"
        limits = [
            f"{scaled(goals.max_memory, 'B')} of memory" if goals.max_memory else "",
            f"{duration(goals.max_latency_ms)} per step" if goals.max_latency_ms else "",
        ]
        if metric and self._optimises_metric:
            goal = f"the {'lowest' if metric.lower_is_better else 'highest'} {metric.name}"
        goal += f" within {' and '.join(filter(None, limits))}" if any(limits) else ""
        if metric and not self._optimises_metric:
            bound = f"{'at most' if metric.lower_is_better else 'at least'} {metric.bound}"
            goal += f", with {metric.name} {'no worse than now' if metric.bound is None else bound}"
        return goal

    def _summary(self, best: Variant | None) -> str:
        if best is None:
            return "Nothing that was tried stays within the limits."
        if not self.tried:
            return "No other setting was tried."
        if best is self.start:
            return "No setting that was tried is clearly better than the script's own."
        if self._metric and self._optimises_metric:
            before = self.start.metric
            against = "" if before is None else f", against {before:.4g} as it is"
            return f"Best: {best.label}, with {self._metric.name} {best.metric:.4g}{against}."
        return f"Best: {best.label}, with {1 / self._gain(best).value:.2f} times the {self._unit}."


def learning_rate_advice(factor: float) -> str:
    return (
        f"A batch {factor:.3g} times the size changes training: check that the model still learns as well. The usual "
        f"start is to multiply the learning rate by {factor:.3g} for SGD, or by {math.sqrt(factor):.3g} for Adam, "
        "with a warm-up."
    )

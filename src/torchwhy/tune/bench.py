"""Runs variants of the job within the budget, and keeps the record of every run."""

import contextlib
import json
import math
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Literal

import msgspec

from torchwhy.analysis.diff.noise import Ratio, time_ratio
from torchwhy.api.reading import explain
from torchwhy.errors import TorchwhyError
from torchwhy.results.explanation import Explanation
from torchwhy.results.tuning import Setting, Trial
from torchwhy.tune.goals import Goals
from torchwhy.tune.run_report import Report
from torchwhy.tune.runner import Ending, Runner
from torchwhy.wording import duration, scaled

CONFIRMING_PAIRS = 3
MAX_CONFIRMING_PAIRS = 5
PRECISE_ENOUGH = 1.07
CROWDED_FACTOR = 1.3  # A run on a busy machine is left out if it is this much slower than every quiet one.
# A run is hung once it has taken this many times as long as the script as it is, and a little more.
HUNG_FACTOR = 5
HUNG_SECONDS = 10
ENDLESS_SHARE = 1 / 4  # of the budget: a script that has not ended by then is cut there, in every run

Role = Literal["baseline", "trial", "confirmation"]
_FAILURES = {
    "crashed": "crashed",
    "out-of-memory": "ran out of memory",
    "hung": "hung",
    "out-of-time": "ran out of budget",
    "too-few-steps": "ended before two steps",
}


class Variant:
    """The job with some changes and some values for its flags, and its runs so far."""

    def __init__(self, label: str, command: list[str], changes: dict[str, object], shown: dict[str, Setting]) -> None:
        self.label = label
        self.command = command
        self.changes = changes
        self.shown = shown
        self.reports: list[Report] = []
        self.trials: list[Trial] = []
        self.metric: float | None = None

    def changed(self, label: str, name: str, value: Setting, for_the_job: object = None) -> "Variant":
        changes = {**self.changes, name: value if for_the_job is None else for_the_job}
        return Variant(label, self.command, changes, {**self.shown, name: value})

    def undisturbed(self, among: list[Report]) -> list[Report]:
        """Other work can slow a run with threads twentyfold. Only a run on a quiet machine can show that it did."""
        quiet_ms = max((report.mean_ms for report in self.reports if not report.crowded), default=math.inf)
        return [each for each in among if each.mean_ms <= CROWDED_FACTOR * quiet_ms]

    @property
    def steady(self) -> list[Report]:
        return self.undisturbed(self.reports)

    @property
    def failure(self) -> str | None:
        return next((failure_phrase(trial) for trial in self.trials if trial.status != "ok"), None)

    @property
    def run_seconds(self) -> float:
        """What another run will take. The first may have had to compile."""
        return median(trial.seconds for trial in self.trials[1:] or self.trials)


def failure_phrase(trial: Trial) -> str:
    return _FAILURES[trial.status] + (f" ({trial.detail})" if trial.detail and trial.status != "out-of-memory" else "")


class Bench:
    def __init__(
        self, command: list[str], goals: Goals, runner: Runner, folder: Path, tell: Callable[[str], None]
    ) -> None:
        self.goals = goals
        self.original = Variant("as it is", command, {}, {})
        self.trials: list[Trial] = []
        self.cut_s: float | None = None
        self.on_trial: Callable[[], None] = lambda: None
        self._runner = runner
        self._folder = folder
        self._tell = tell
        self._started = time.monotonic()
        self._deadline = self._started + goals.budget_s
        self._timed_s = min(max(goals.budget_s / 100, 0.7), 3)
        self._source = ""
        self._device_share = 0.0

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._started

    @property
    def left_s(self) -> float:
        return self._deadline - time.monotonic()

    def allow(self, share: float) -> None:
        """Stop at this share of the budget, for now."""
        self._deadline = self._started + share * self.goals.budget_s

    def say(self, message: str) -> None:
        self._tell(f"{self.elapsed_s:3.0f} s  {message}")

    def first_profile(self) -> Explanation:
        self.say("profiling")
        with self._runner.profile(self.original.command, {}, self.left_s / 4, self.left_s) as (ending, recording):
            if ending.status in ("crashed", "out-of-memory"):
                raise self._failed(ending)
            ranks = json.loads((recording / "run.json").read_bytes())["ranks"]
            self._source = ranks[0]["step_source"].replace("none", "") if ranks else ""
            if self._source or (ranks and ranks[0]["own_traces"]):
                return self._explained(recording)
        if ending.status == "hung":
            raise TorchwhyError(f"The script made no steps within {self.goals.budget_s:g} s. Raise --budget.")
        if not ranks:
            raise TorchwhyError("The script never imported torch, or Python's -I, -E or -S kept torchwhy out.")
        raise TorchwhyError("The script has no repeating step to time: no optimizer or model is called in a loop.")

    def profile(self, variant: Variant) -> Explanation | None:
        self.say("profiling again")
        limit_s = min(self._patience_s(variant), self.left_s)
        with (
            self._runner.profile(variant.command, variant.changes, limit_s / 2, limit_s) as (_, recording),
            contextlib.suppress(TorchwhyError),
        ):
            return self._explained(recording)
        return None

    def _explained(self, recording: Path) -> Explanation:
        explanation = explain(recording)
        if explanation.subject.device is not None:
            self._device_share = explanation.ledger_ms.get("compute", 0) / explanation.step_ms
        rules = ", ".join(finding.rule for finding in explanation.findings) or "none"
        self.say(f"verdict: {explanation.verdict}; findings: {rules}")
        return explanation

    def first_run(self, whole: bool = False) -> Report:
        """The script as it is. If that fails, there is nothing to tune."""
        ending, report = self._run(self.original, "baseline", self.left_s, whole)
        if report is not None:
            return report
        if ending.status in ("crashed", "out-of-memory"):
            raise self._failed(ending)
        if ending.status == "ok":
            raise TorchwhyError("The script ends before it has made two steps, so there is nothing to time.")
        raise TorchwhyError(f"{self.goals.budget_s:g} s was not enough to time the script once. Raise --budget.")

    def _failed(self, ending: Ending) -> TorchwhyError:
        is_refused = "Permission denied" in ending.output or "PermissionError" in ending.output
        hint = " It may write files in a way that tune can refuse but not redirect." if is_refused else ""
        problem = f"{_FAILURES[ending.status]} with no change made: {(ending.detail or 'no message').rstrip('.')}"
        return TorchwhyError(f"The script {problem}.{hint} Its output is in {self._keep(ending, 'failed')}")

    def _keep(self, ending: Ending, name: str) -> Path:
        path = self._folder / f"{name}.log"
        with contextlib.suppress(OSError):
            path.write_text(ending.output, encoding="utf-8")
        return path

    def _patience_s(self, variant: Variant) -> float:
        """After this long a run is hung. Compiling takes what it takes, and from a warm cache not much less."""
        compiling_s = 0.0
        if "compile" in variant.changes:
            compiling_s = max((trial.seconds for trial in variant.trials), default=math.inf)
        longest_s = max((trial.seconds for trial in self.original.trials), default=math.inf)
        return HUNG_FACTOR * longest_s + HUNG_SECONDS + compiling_s

    def run(self, variant: Variant, role: Role, spare_s: float = 0, whole: bool = False) -> Report | None:
        """One run, which leaves `spare_s` of the budget. With `whole`, to the script's end, for its metric."""
        return self._run(variant, role, min(self.left_s - spare_s, self._patience_s(variant)), whole)[1]

    def _run(self, variant: Variant, role: Role, limit_s: float, whole: bool) -> tuple[Ending, Report | None]:
        whole_s = self.cut_s or (ENDLESS_SHARE * self.goals.budget_s if role == "baseline" else math.inf)
        ending, report = self._runner.measure(
            variant.command, variant.changes, self._source, self._timed_s, limit_s, whole_s if whole else 0
        )
        status, detail = ending.status, ending.detail
        if status == "hung":
            status = "hung" if limit_s >= self._patience_s(variant) else "out-of-time"
            detail = f"stopped after {ending.seconds:.0f} s"
        elif status == "ok" and report is None:
            status = "too-few-steps"
        if status != "ok":
            report = None
            self._keep(ending, f"trial-{len(self.trials) + 1}")
        elif report and whole and not report.ended:
            self.cut_s = self.cut_s or ending.seconds
        trial = Trial(
            number=len(self.trials) + 1,
            label=variant.label,
            role=role,
            settings=variant.shown,
            status=status,
            detail=detail,
            seconds=ending.seconds,
            crowded=ending.crowded,
            step_ms=report.mean_ms if report else None,
            steps=len(report.step_ms) if report else 0,
            samples_per_s=report.samples_per_s if report else None,
            memory_bytes=report.memory_bytes if report else None,
            metric=self.goals.metric.read(ending.output) if report and whole and self.goals.metric else None,
        )
        self._note(variant, trial, report)
        return ending, report

    def _note(self, variant: Variant, trial: Trial, report: Report | None) -> None:
        self.trials.append(trial)
        variant.trials.append(trial)
        if report:
            variant.reports.append(report)
        if trial.metric is not None:
            variant.metric = trial.metric
        figures = [f"{duration(trial.step_ms)} per step" if trial.step_ms else failure_phrase(trial)]
        if report and (self.goals.knobs or self.goals.fits_batch_size):
            figures.append(scaled(report.memory_bytes, "B"))
        if self.goals.metric and trial.metric is not None:
            figures.append(f"{self.goals.metric.name} {trial.metric:.4g}")
        self.say(f"{variant.label}: {', '.join(figures)}{' (the machine was busy)' * trial.crowded}")
        self.on_trial()

    def ratio(self, before: list[Report], after: list[Report], per_sample: bool = False) -> Ratio:
        a, b = ([report.timing(self._device_share, per_sample) for report in side] for side in (before, after))
        return time_ratio(a, b)

    def confirm(self, before: Variant, after: Variant, fresh: "Confirmation", per_sample: bool = False) -> None:
        """Fresh runs in turn. Those that chose the winner flatter it, since luck helped to choose."""
        pairs: list[tuple[Report, Report]] = []
        for pair in range(MAX_CONFIRMING_PAIRS):
            if self.left_s < 1.1 * (before.run_seconds + after.run_seconds):
                return
            if pair == 0:
                self.say("confirming in fresh runs")
            elif (
                fresh.pairs >= CONFIRMING_PAIRS
                and fresh.ratio
                and fresh.ratio.high < PRECISE_ENOUGH * fresh.ratio.value
            ):
                return
            first = self.run(before, "confirmation")
            second = first and self.run(after, "confirmation")
            if not first or not second:
                return
            pairs.append((first, second))
            # Whole pairs are left out, so that neither side is favoured, and never all of them.
            calm = [(a, b) for a, b in pairs if before.undisturbed([a]) and after.undisturbed([b])] or pairs
            sides = [a for a, _ in calm], [b for _, b in calm]
            fresh.before, fresh.after, fresh.ratio = *sides, self.ratio(*sides, per_sample)


class Confirmation(msgspec.Struct):
    """Filled in as the runs finish, so that an interruption loses none."""

    before: list[Report] = []
    after: list[Report] = []
    ratio: Ratio | None = None

    @property
    def pairs(self) -> int:
        return len(self.before)

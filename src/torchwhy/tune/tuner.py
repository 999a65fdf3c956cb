"""One search from start to end. Its answer is saved after every run."""

import contextlib
import os
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean

import msgspec

from torchwhy.analysis.diff.noise import Ratio
from torchwhy.analysis.money import cost_per_million
from torchwhy.api.saving import save_text
from torchwhy.errors import TorchwhyError
from torchwhy.record.launch import program_name
from torchwhy.render.formats import to_json
from torchwhy.results.explanation import Expense, Finding
from torchwhy.results.tuning import Change, Fit, Rejected, Tuning
from torchwhy.tune.batch_size import BatchSize
from torchwhy.tune.bench import Bench
from torchwhy.tune.fit import Fitting
from torchwhy.tune.fixes import Fixes, editor_for, speedup_range
from torchwhy.tune.goals import Goals
from torchwhy.tune.knob_search import KnobSearch
from torchwhy.tune.runner import scratch_runner
from torchwhy.tune.safety import announcement
from torchwhy.wording import counted

JSON_FILE = "tune.json"
HTML_FILE = "report.html"
FIXES_SHARE = 0.45  # of the budget, when a batch size is searched too
FEW_STEPS = 10
CROWDED_SHARE = 0.2  # of the runs


def tune(command: list[str], goals: Goals, folder: Path, tell: Callable[[str], None]) -> Tuning:
    from torchwhy.render.tuning_html import tuning_html

    for line in announcement(command, goals.budget_s, to_its_end=goals.metric is not None):
        tell(line)
    with _signals_interrupt(), scratch_runner() as runner:
        tuner = _Tuner(Bench(command, goals, runner, folder, tell), folder, tell)
        try:
            tuner.search()
            result = tuner.result(interrupted=False)
        except KeyboardInterrupt:
            if not tuner.has_begun:
                raise
            result = tuner.result(interrupted=True)
    tuner.save(JSON_FILE, to_json(result))
    tuner.save(HTML_FILE, tuning_html(result))
    return result


@contextlib.contextmanager
def _signals_interrupt() -> Iterator[None]:
    """The first signal ends the search. Later ones must not break into the cleaning up."""
    numbers = [
        each for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) != signal.SIG_IGN
    ]

    def interrupt(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    previous = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class _Tuner:
    def __init__(self, bench: Bench, folder: Path, tell: Callable[[str], None]) -> None:
        self._bench = bench
        self._folder = folder
        self._tell = tell
        self._fixes: Fixes | None = None
        self._fitting: Fitting | None = None
        self._notes: list[str] = []

    @property
    def has_begun(self) -> bool:
        return bool(self._bench.original.reports)

    def save(self, name: str, text: str) -> None:
        try:
            save_text(self._folder / name, text + os.linesep)
        except TorchwhyError as error:  # A full disk must not cost the answer.
            self._tell(str(error))

    def search(self) -> None:
        bench, goals = self._bench, self._bench.goals
        profile = bench.first_profile()
        self._fixes = None if goals.knobs else Fixes(bench, profile)
        loader = bench.first_run(whole=goals.metric is not None).job.loader
        bench.on_trial = lambda: self.save(JSON_FILE, to_json(self.result(interrupted=True)))
        bench.on_trial()
        if goals.metric and bench.trials[0].metric is None:
            name = goals.metric.name
            raise TorchwhyError(f"The script printed no finite number after {name!r}, as in '{name}: 0.25'.")
        size = loader.batch_size if loader and goals.fits_batch_size else None
        if goals.fits_batch_size and not size:
            self._notes.append(
                "The batch size was not searched, since no DataLoader sets it. If the script has a flag for it, use "
                "--knob batch-size=32,64,128."
            )
        if self._fixes:
            bench.allow(FIXES_SHARE if size else 1)
            self._fixes.search()
            bench.allow(1)
        if goals.knobs:
            self._fitting = KnobSearch(bench, bench.original)
        elif size and self._fixes:
            start = self._fixes.recommended
            if all(winner.results == "same" for winner in self._fixes.kept.values()):
                start.metric = bench.original.metric
            elif goals.metric and start is not bench.original:
                bench.run(start, "baseline", whole=True)
            self._fitting = BatchSize(bench, start, size)
        if self._fitting:
            self._fitting.search()

    def result(self, interrupted: bool) -> Tuning:
        bench, fixes = self._bench, self._fixes
        ratio = fixes.ratio if fixes and fixes.is_proved else None
        fresh = fixes.confirmation.before if fixes and ratio else []
        baseline_ms = fmean(report.mean_ms for report in fresh or bench.original.steady)
        tuned_ms = baseline_ms * (ratio.value if ratio else 1)
        changes, rejected = self._changes()
        apart = [winner.change(editor_for(winner.variant)) for winner in fixes.apart] if fixes else []
        fit = self._fitting.result() if self._fitting else None
        return Tuning(
            program=program_name(bench.original.command),
            summary=self._summary(ratio, fit, interrupted),
            speedup=1 / ratio.value if ratio else 1.0,
            speedup_range=speedup_range(ratio) if ratio else None,
            confirming_runs=2 * len(fresh),
            baseline_ms=baseline_ms,
            tuned_ms=tuned_ms,
            changes=changes,
            set_apart=apart,
            rejected=rejected,
            not_tried=[candidate.title for candidate in fixes.waiting()] if fixes else [],
            findings_left=self._findings_left([*changes, *apart]),
            fit=fit,
            money=self._money(baseline_ms, tuned_ms),
            trials=list(bench.trials),
            notes=[*self._caveats(interrupted), *self._notes],
            interrupted=interrupted,
            seconds=bench.elapsed_s,
        )

    def _summary(self, ratio: Ratio | None, fit: Fit | None, interrupted: bool) -> str:
        fixes, trials = self._fixes, self._bench.trials
        if fixes and ratio:
            summary = f"{1 / ratio.value:.2f} times as fast with {counted(len(fixes.kept), 'change')}"
        elif fit:
            summary = fit.summary.removesuffix(".")
        elif fixes and fixes.apart:
            summary = "Nothing helped that is known to keep the results"
        elif interrupted:
            summary = "Nothing helped so far"
        elif fixes and any(each.finding(fixes.profile) for each in fixes.waiting()):
            summary = "Nothing helped within the budget"
        else:
            summary = "Nothing helped"
        if sum(trial.crowded for trial in trials) > len(trials) / 2:
            return f"{summary}, but the machine was too busy to be sure."
        return f"{summary}, not yet confirmed." if fixes and ratio and not fixes.confirmation.pairs else f"{summary}."

    def _findings_left(self, changes: list[Change]) -> list[Finding]:
        fixes = self._fixes
        # A profile from before the last change may blame what that change has mended.
        if fixes is None or fixes.profiled is not fixes.recommended:
            return []
        mended = {change.finding for change in changes}
        return [finding for finding in fixes.profile.findings if finding.rule not in mended]

    def _changes(self) -> tuple[list[Change], list[Rejected]]:
        fixes = self._fixes
        if fixes is None or fixes.ratio is None:
            return [], fixes.rejected if fixes else []
        winners = list(fixes.kept.values())
        if len(winners) == 1:  # The fresh runs are the better measure of it.
            winners = [msgspec.structs.replace(winners[0], ratio=fixes.ratio)]
        editor = editor_for(fixes.best)
        changes = [winner.change(editor) for winner in winners]
        if fixes.is_proved:
            return changes, fixes.rejected
        reason = "not confirmed in fresh runs"
        return [], [*(Rejected(c.name, c.value, c.title, c.speedup, reason) for c in changes), *fixes.rejected]

    def _money(self, baseline_ms: float, tuned_ms: float) -> Expense | None:
        if (price := self._bench.goals.price) is None:
            return None
        job = self._bench.original.reports[0].job
        per_ms = cost_per_million(1, price * max(len(job.devices), job.ranks))
        return Expense(baseline_ms * per_ms, [(baseline_ms - tuned_ms) * per_ms])

    def _caveats(self, interrupted: bool) -> Iterator[str]:
        bench, fixes = self._bench, self._fixes
        if interrupted:
            yield "The search was interrupted, and this is what its finished runs show."
        if fixes and fixes.is_proved and not fixes.confirmation.after:
            yield "No fresh runs confirmed the speed-up, so luck may have added to it." + " Raise --budget." * (
                not interrupted
            )
        if fixes and fixes.why_incomparable:
            yield f"Results could not be compared: {fixes.why_incomparable}."
        if self._fitting and self._fitting.ran_out:
            yield f"The budget ran out after {counted(len(self._fitting.tried), 'option')}. More may find a better one."
        crowded = sum(trial.crowded for trial in bench.trials)
        if crowded > CROWDED_SHARE * len(bench.trials):
            yield (
                f"Other work kept the machine busy in {crowded} of {counted(len(bench.trials), 'run')}, which can hide "
                "a gain or fake one. Tune again when it is quiet."
            )
        first = bench.original.reports[0]
        if first.ended and len(first.step_ms) < FEW_STEPS:
            yield f"The script is short: each timing rests on {counted(len(first.step_ms), 'step')}."
        if bench.cut_s and bench.goals.metric:
            name = bench.goals.metric.name
            yield f"The script had not ended after {bench.cut_s:.0f} s, so each {name} is the last one printed by then."

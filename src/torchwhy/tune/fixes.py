"""The search for changes that make the job faster: try, keep a winner, profile again, and confirm at the end."""

import math
from statistics import fmean

import msgspec

from torchwhy.analysis.diff.noise import Ratio
from torchwhy.results.explanation import Explanation
from torchwhy.results.tuning import Change, Rejected, Results
from torchwhy.tune.bench import CONFIRMING_PAIRS, Bench, Confirmation, Variant
from torchwhy.tune.candidates import Candidate, Risk, candidates
from torchwhy.tune.drift import Drift, drift
from torchwhy.tune.edits import Editor
from torchwhy.tune.run_report import Job, Report

LEAST_SPEEDUP = 1.05
MAX_RUNS = 4  # of one candidate
RESERVED_PAIRS = 2  # for the confirmation
COMPILE_SECONDS = 20  # With less to spare, a compiler is not started for a finding,
HUNCH_COMPILE_SECONDS = 60  # or without one.
UNSEEDED = "The script sets no seed for torch, so those are new in each run anyway."
REPEATED_SAMPLES = (
    "Each worker reads the whole of an IterableDataset, and so repeats every sample, unless the dataset splits itself "
    "by torch.utils.data.get_worker_info()."
)


class Winner(msgspec.Struct, frozen=True):
    candidate: Candidate
    finding: str | None
    variant: Variant
    ratio: Ratio
    results: Results
    drift: float | None
    is_safe: bool
    setup_s: float | None
    saved_ms: float

    @property
    def repaid_after(self) -> int | None:
        return None if self.setup_s is None else math.ceil(self.setup_s * 1000 / self.saved_ms)

    def change(self, editor: Editor) -> Change:
        advice = editor.advise(self.candidate.name, self.candidate.value)
        caution = advice.caution
        if _may_repeat_samples(self.candidate, self.variant.reports[0].job):
            caution = REPEATED_SAMPLES
        elif self.results == "random-stream" and self.is_safe:
            caution = f"{UNSEEDED} {caution or ''}".strip()
        return Change(
            name=self.candidate.name,
            value=self.candidate.value,
            title=self.candidate.title,
            finding=self.finding,
            speedup=1 / self.ratio.value,
            speedup_range=speedup_range(self.ratio),
            results=self.results,
            drift=self.drift,
            fix=advice.fix,
            edits=advice.edits,
            caution=caution,
            compile_s=self.setup_s,
            repaid_after_steps=self.repaid_after,
        )


def speedup_range(ratio: Ratio) -> tuple[float, float]:
    return 1 / ratio.high, 1 / ratio.low


def editor_for(variant: Variant) -> Editor:
    return Editor(variant.reports[0].sites, bool(variant.reports[0].job.devices))


class Fixes:
    """Its state is complete after every run, so that an interrupted search can be reported."""

    def __init__(self, bench: Bench, profile: Explanation) -> None:
        self.profile = profile
        self.best = self.profiled = bench.original
        self.kept: dict[str, Winner] = {}
        self.apart: list[Winner] = []
        self.rejected: list[Rejected] = []
        self.confirmation = Confirmation()
        self.why_incomparable: str | None = None
        self._bench = bench
        self._tried: set[tuple[str, object]] = set()

    def waiting(self) -> list[Candidate]:
        if not self.best.reports:
            return []
        found = candidates(self.profile, self.best.reports[0].job, self.best.changes)
        return [each for each in found if (each.name, each.value) not in self._tried and not self._is_bettered(each)]

    def _is_bettered(self, candidate: Candidate) -> bool:
        return candidate.name == "optimizer" and "optimizer" in self.kept

    def search(self) -> None:
        while candidate := next(filter(self._is_affordable, self.waiting()), None):
            before = self.best
            self._try(candidate)
            self._tried.add((candidate.name, candidate.value))
            goes_on = self.best is not before and self._spare_s(self.best) > 3.5 * self.best.run_seconds
            if goes_on and (profile := self._bench.profile(self.best)):
                self.profile, self.profiled = profile, self.best
        if self.kept:
            self._confirm()

    def _spare_s(self, finalist: Variant | None) -> float:
        """The budget that is left once the confirmation has had its share."""
        if finalist is None or finalist is self._bench.original:
            return self._bench.left_s
        return self._bench.left_s - 1.15 * RESERVED_PAIRS * (self._bench.original.run_seconds + finalist.run_seconds)

    def _is_affordable(self, candidate: Candidate) -> bool:
        has_finding = candidate.finding(self.profile) is not None
        needed = (1 if has_finding and not self.kept else 3.2) * self.best.run_seconds
        if candidate.name == "compile":
            needed += COMPILE_SECONDS if has_finding else HUNCH_COMPILE_SECONDS
        return self._spare_s(self.best) > needed

    def _try(self, candidate: Candidate) -> None:
        rival = self.best.changed(("+ " if self.kept else "") + candidate.title, candidate.name, candidate.value)
        ratio = self._duel(candidate, rival)
        speedup = 1 / ratio.value if ratio else None
        if ratio is None or (rival.failure and rival.trials[-1].status != "out-of-time"):
            return self._reject(candidate, None, rival.failure or "ran out of budget")
        if ratio.outcome == "slower":
            return self._reject(candidate, speedup, "slower")
        if ratio.value * LEAST_SPEEDUP > 1:
            return self._reject(candidate, speedup, "no gain" if ratio.high < 2 * ratio.value else "too noisy to tell")
        winner = self._judge(candidate, rival, ratio)
        may_keep = winner.is_safe or self._bench.goals.allow_drift
        # Short of time, the confirmation can be the whole test of a first change.
        is_on_trial = may_keep and not self.kept and len(rival.reports) < MAX_RUNS and not self._has_time(rival, True)
        is_on_trial = is_on_trial and self._bench.left_s > 1.1 * (self.best.run_seconds + rival.run_seconds)
        last = self.best.reports[-1]
        if ratio.outcome != "faster" and not is_on_trial:
            return self._reject(candidate, speedup, "but the runs vary too much to be sure")
        if last.ended and (winner.repaid_after or 0) > last.steps_run:
            setup = f"its set-up of {winner.setup_s:.0f} s needs {winner.repaid_after:,} steps to repay"
            return self._reject(candidate, speedup, f"{setup}, and the script makes {last.steps_run:,}")
        if excess := self._bench.goals.newly_exceeded(last, rival.reports[-1]):
            return self._reject(candidate, speedup, f"takes memory {excess}")
        if may_keep:
            self._keep(winner)
        else:
            self._bench.say(f"set apart: {candidate.title}, {speedup:.2f}x, but the results are not the same")
            self.apart.append(winner)

    def _duel(self, candidate: Candidate, rival: Variant) -> Ratio | None:
        """Runs the two in turn until it is clear which is faster, or not worth knowing."""
        bench, best = self._bench, self.best

        # Every trial has a run of the best so far next to it, since a machine's speed wanders.
        is_next_to_best = bench.trials[-1] is best.trials[-1]
        recent = best.reports[-1:] if is_next_to_best else []
        least_runs = 2 if candidate.finding(self.profile) else 1
        ratio = None
        while len(rival.reports) < MAX_RUNS:
            if bench.run(rival, "trial", spare_s=bench.left_s - self._spare_s(best)) is None:
                return ratio
            if not is_next_to_best and bench.left_s > best.run_seconds and (report := bench.run(best, "baseline")):
                recent.append(report)
            ratio = bench.ratio(best.undisturbed(recent) or best.steady, rival.steady)
            is_promising = ratio.value * LEAST_SPEEDUP <= 1
            has_lost = ratio.outcome == "slower" or (not is_promising and len(rival.reports) >= least_runs)
            was_unlucky = rival.trials[0].crowded and (least_runs > 1 or not all(t.crowded for t in best.trials))
            if has_lost and not (was_unlucky and len(rival.reports) < 2):
                break
            if (ratio.outcome == "faster" and len(rival.steady) > 1) or not self._has_time(rival, is_promising):
                break
            is_next_to_best = is_next_to_best and (report := bench.run(best, "baseline")) is not None
            if is_next_to_best and report:
                recent.append(report)
        return ratio

    def _has_time(self, rival: Variant, may_win: bool) -> bool:
        """For another pair of runs. A compiled variant's cache is warm by now."""
        is_cached = "compile" in rival.changes and len(rival.trials) == 1
        pair_s = self.best.run_seconds + (2 * self.best.run_seconds if is_cached else rival.run_seconds)
        reserve_s = self._bench.left_s - self._spare_s(self.best)
        return self._bench.left_s - max(reserve_s, RESERVED_PAIRS * pair_s * may_win) > 1.15 * pair_s

    def _judge(self, candidate: Candidate, rival: Variant, ratio: Ratio) -> Winner:
        before, first = self.best.reports, rival.reports[0]
        difference = drift(before[0], first)
        if difference and difference.matters and len(before) < 2 and self._bench.left_s > self.best.run_seconds:
            self._bench.run(self.best, "baseline")
        results: Results = "same"
        if difference is None:
            results, self.why_incomparable = "unknown", "no loss and no output of a model was seen"
        elif difference.matters and not _repeats(before):
            results, difference = "unknown", None
            self.why_incomparable = "two runs of the script differ from each other, even with the seeds fixed"
        elif difference.matters:
            is_random = difference.is_random and not _may_repeat_samples(candidate, first.job)
            results = "random-stream" if is_random else "different"
        if candidate.risk is Risk.PRECISION:
            results = "precision"
        setup_s = max(first.startup_s - min(report.startup_s for report in before), 0)
        return Winner(
            candidate,
            candidate.finding(self.profile),
            rival,
            ratio,
            results,
            difference.size if difference else None,
            _is_safe(candidate, results, difference, before[0].job),
            setup_s if candidate.has_setup_cost else None,
            fmean(report.mean_ms for report in rival.steady) * (1 / ratio.value - 1),
        )

    def _keep(self, winner: Winner) -> None:
        message = f"kept: {winner.candidate.title}, {1 / winner.ratio.value:.2f}x"
        if earlier := self.kept.get(winner.candidate.name):  # More of the same: one change, with both gains.
            ratio = _chained([earlier.ratio, winner.ratio])
            saved_ms = earlier.saved_ms + winner.saved_ms
            told = winner if earlier.results == "same" else earlier
            setup_s = None if winner.setup_s is None else winner.setup_s + (earlier.setup_s or 0)
            winner = msgspec.structs.replace(
                told,
                candidate=winner.candidate,
                finding=earlier.finding,
                variant=winner.variant,
                ratio=ratio,
                setup_s=setup_s,
                saved_ms=saved_ms,
            )
        self.kept[winner.candidate.name] = winner
        self.best = winner.variant
        self.best.label = "best so far"
        self._bench.say(message)

    def _reject(self, candidate: Candidate, speedup: float | None, reason: str) -> None:
        self.rejected.append(Rejected(candidate.name, candidate.value, candidate.title, speedup, reason))

    def _confirm(self) -> None:
        self.best.label = "tuned"
        self._bench.confirm(self._bench.original, self.best, self.confirmation)

    @property
    def is_proved(self) -> bool:
        """One or two pairs of fresh runs can prove little, so they need only agree with a search that did."""
        ratio = self.ratio
        if ratio is None or ratio.value * LEAST_SPEEDUP > 1 or self._fails():
            return False
        if ratio.outcome == "faster":
            return True
        all_runs = self._bench.original.steady, self.best.steady
        is_short = 0 < self.confirmation.pairs < CONFIRMING_PAIRS
        return is_short and self._bench.ratio(*all_runs).outcome == "faster"

    @property
    def recommended(self) -> Variant:
        return self.best if self.is_proved else self._bench.original

    def _fails(self) -> bool:
        return any(trial.status in ("crashed", "out-of-memory", "hung") for trial in self.best.trials)

    @property
    def ratio(self) -> Ratio | None:
        """Of the kept changes together: from fresh runs, or from the search if there are none."""
        return self.confirmation.ratio or (_chained([each.ratio for each in self.kept.values()]) if self.kept else None)


def _may_repeat_samples(candidate: Candidate, job: Job) -> bool:
    return candidate.name == "workers" and job.loader is not None and job.loader.iterable


def _is_safe(candidate: Candidate, results: Results, difference: Drift | None, job: Job) -> bool:
    if results == "random-stream":  # Without a seed, the script has no stream of its own to keep.
        # What workers draw is not seen from here, but their seeds come from torch's.
        adds_workers = candidate.name == "workers" and job.loader is not None and job.loader.workers > 0
        return not job.seeded and (adds_workers or (difference is not None and difference.other_draws))
    return results == "same" or (results == "unknown" and candidate.risk is Risk.NONE)


def _repeats(reports: list[Report]) -> bool:
    differences = (drift(reports[0], other) for other in reports[1:])
    return not any(difference and difference.matters for difference in differences)


def _chained(ratios: list[Ratio]) -> Ratio:
    value = math.prod(ratio.value for ratio in ratios)
    reach = math.exp(math.hypot(*(math.log(ratio.high / ratio.value) for ratio in ratios)))
    return Ratio(value, value / reach, value * reach)

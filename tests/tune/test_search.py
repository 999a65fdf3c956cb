"""The search's decisions, on made-up jobs whose every run is known beforehand."""

import contextlib
import itertools
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest

import torchwhy
from torchwhy.render.style import Style
from torchwhy.render.tuning_text import tuning_text
from torchwhy.results.explanation import Finding
from torchwhy.tune import bench, tuner
from torchwhy.tune.goals import Goals, Metric
from torchwhy.tune.knobs import Knob
from torchwhy.tune.run_report import Job, Loader, Optimizer, Report, Sampled
from torchwhy.tune.runner import Ending

STORED_RUN = next((Path(__file__).parents[1] / "fixtures/runs").glob("*/run.json")).parent
RUN_SECONDS = 5


def run(ms, **others):
    figures = {"loss": 1.0, "random": 0, "memory": 10**9, "samples": 8, "startup": 0, "steps": None}
    facts = {"status": "ok", "output": "", "crowded": False, "seeded": True, "iterable": False}
    return SimpleNamespace(ms=ms, **figures | facts | others)


class MadeUpRunner:
    def __init__(self, job, folder):
        self.job, self.folder, self.now, self.profiled = job, folder, 0, []

    def measure(self, command, changes, source, seconds, limit_s, whole_s):
        made = self.job({**changes, **dict(zip(command[2::2], command[3::2], strict=True))})
        taken = limit_s if made.status == "hung" else RUN_SECONDS + made.startup
        status = "hung" if taken > limit_s else made.status
        self.now += min(taken, limit_s)
        ending = Ending(status, None if status == "ok" else "<b>boom</b>", taken, made.output, made.crowded)
        workers = changes.get("workers", 0)
        optimizer = Optimizer("Adam", None, changes.get("optimizer") == "fused")
        loader = Loader(workers, 2 * workers, 8, False, False, made.iterable)
        job = Job(True, False, loader, 1, 1, [], made.seeded, optimizers=[optimizer], dtypes={"float32": 1})
        steps = [{"loss": [[made.loss]]} if made.loss else {}] * 10
        sampled = Sampled(steps, {0: made.random}, 1e-7)
        has_ended = bool(made.steps or whole_s)
        figures = [made.ms] * 20, 20 * made.samples, [], made.steps or 30, has_ended, made.startup, made.memory
        return ending, Report(*figures, sampled, {}, job, made.crowded) if status == "ok" else None

    @contextlib.contextmanager
    def profile(self, command, changes, enough_s, limit_s):
        self.now += RUN_SECONDS
        self.profiled.append(changes)
        yield Ending("ok", None, RUN_SECONDS, ""), self.folder


@pytest.fixture
def tune(tmp_path, monkeypatch):
    """`job` says how a run with some settings goes, and `findings` what a profile with them shows."""
    stored = torchwhy.explain(shutil.copytree(STORED_RUN, tmp_path / "run"))

    def search(job, findings=lambda changes: [], budget_s=600, **goals):
        runner = MadeUpRunner(job, tmp_path / "run")

        def explain(_):
            rules = findings(runner.profiled[-1])
            found = [Finding(rule, "input", rule, 1, None, "high", None, None, "", "", "") for rule in rules]
            ledger = {"input" if "dataloader-wait" in rules else "compute": 10}
            return msgspec.structs.replace(
                stored, step_ms=10, ledger_ms=ledger, phases_ms={"optimizer": 1}, findings=found
            )

        monkeypatch.setattr(tuner, "scratch_runner", lambda: contextlib.nullcontext(runner))
        monkeypatch.setattr(bench, "explain", explain)
        monkeypatch.setattr(bench, "time", SimpleNamespace(monotonic=lambda: runner.now))
        result = tuner.tune(["python", "job.py"], Goals(budget_s=budget_s, **goals), tmp_path, lambda _: None)
        assert runner.now <= budget_s
        assert json.loads((tmp_path / "tune.json").read_text())["speedup"] == result.speedup
        assert "<b>boom" not in (tmp_path / "report.html").read_text()
        return result

    return search


def loader_first(changes):
    return ["anomaly-detection"] if "workers" in changes else ["dataloader-wait"]


def names(changes):
    return [change.name for change in changes]


def text(result):
    return " ".join(tuning_text(result, Style()).split())


def test_a_winner_is_kept_and_the_next_bottleneck_found(tune):
    result = tune(lambda s: run(10 + 30 * ("workers" not in s) + 10 * ("anomaly-off" not in s)), loader_first)
    assert [(change.name, change.speedup) for change in result.changes] == [("workers", 2.5), ("anomaly-off", 2)]
    assert (result.speedup, result.baseline_ms, result.tuned_ms) == (5, 50, 10)
    assert [trial.step_ms for trial in result.trials if trial.role == "confirmation"][:6] == [50, 10] * 3
    assert text(result).startswith("5.00 times as fast with 2 changes. From 50.0 ms to 10.0 ms per step. Confirmed")


@pytest.mark.parametrize("pattern", [[10], [10, 8.5, 11, 9, 11.5, 10.5, 9], [11, 9, 9, 11, 10]])
def test_nothing_helps_a_healthy_job_however_noisy(tune, pattern):
    times = itertools.cycle(pattern)
    result = tune(lambda _: run(next(times)))
    assert (result.speedup, result.changes, result.summary) == (1, [], "Nothing helped.")
    assert {"optimizer", "compile", "autocast"} <= set(names(result.rejected))


def test_a_cheap_change_is_tried_without_a_finding(tune):
    (change,) = tune(lambda s: run(8 if s.get("optimizer") == "fused" else 10)).changes
    assert (change.value, change.finding, change.speedup) == ("fused", None, 1.25)


def test_a_gain_that_fresh_runs_do_not_show_is_withdrawn(tune):
    lucky = iter([6, 6])
    result = tune(lambda s: run(next(lucky, 10) if "optimizer" in s else 10), budget_s=90)
    assert (result.speedup, result.changes) == (1, [])
    assert result.rejected[0].reason == "not confirmed in fresh runs"


def test_one_lucky_run_does_not_set_the_speed_up_when_all_are_equally_busy(tune):
    lucky = iter([4])
    result = tune(lambda s: run(next(lucky, 10) if "workers" in s else 20, crowded=True), loader_first)
    assert (result.speedup, result.tuned_ms) == (2, 10) and result.confirming_runs >= 6


def test_runs_that_other_work_slowed_are_left_out_and_owned_up_to(tune):
    busy = itertools.cycle([False, False, True, False, True])
    result = tune(
        lambda s: run((5 if "workers" in s else 10) * (20 if (b := next(busy)) else 1), crowded=b), loader_first
    )
    assert (result.speedup, names(result.changes)) == (2, ["workers"])
    assert "Other work kept the machine busy" in text(result)


@pytest.mark.parametrize(
    ("name", "effect", "results"),
    [
        ("workers", {"loss": 1.2, "random": 1}, "random-stream"),
        ("workers", {"loss": 1.2}, "different"),
        ("workers", {"loss": 1.2, "random": 1, "iterable": True}, "different"),
        ("autocast", {}, "precision"),
    ],
)
def test_a_change_that_alters_results_is_only_kept_if_allowed(tune, name, effect, results):
    def job(settings):
        return run(5, **effect) if name in settings else run(10)

    findings = loader_first if name == "workers" else lambda _: []
    result = tune(job, findings)
    assert (result.speedup, result.changes) == (1, [])
    assert [(each.name, each.results, each.speedup) for each in result.set_apart] == [(name, results, 2)]
    assert result.set_apart[0].drift == pytest.approx(1 / 6 if effect else 0)
    assert "not recommended" in text(result)
    assert names(tune(job, findings, allow_drift=True).changes) == [name]


@pytest.mark.parametrize("iterable", [False, True])
def test_a_script_without_a_seed_has_no_random_stream_to_keep(tune, iterable):
    def job(settings):
        changed = "workers" in settings
        return run(5 if changed else 10, loss=1 + changed, random=int(changed), seeded=False, iterable=iterable)

    result = tune(job, loader_first)
    assert names(result.changes) == ([] if iterable else ["workers"])
    assert ("repeats every sample" if iterable else "sets no seed") in text(result)


@pytest.mark.parametrize("losses", [itertools.repeat(None), itertools.count(1.0)])
def test_without_a_comparison_only_exact_changes_are_kept(tune, losses):
    result = tune(
        lambda s: run(40 / (1 + ("workers" in s)) / (1 + ("anomaly-off" in s)), loss=next(losses)),
        lambda _: ["dataloader-wait", "anomaly-detection"],
    )
    assert (names(result.changes), names(result.set_apart)) == (["anomaly-off"], ["workers"])
    assert "Results could not be compared" in text(result)


@pytest.mark.parametrize(("status", "reason"), [("crashed", "crashed"), ("hung", "hung"), ("out-of-memory", "ran out")])
def test_a_failed_trial_is_a_result(tune, status, reason):
    result = tune(
        lambda s: run(1, status=status) if "workers" in s else run(5 if "anomaly-off" in s else 10),
        lambda _: ["dataloader-wait", "anomaly-detection"],
    )
    assert result.trials[1].status == status and result.rejected[0].reason.startswith(reason)
    assert names(result.changes) == ["anomaly-off"]


@pytest.mark.parametrize("steps", [None, 500])
def test_compiling_must_be_repaid(tune, steps):
    result = tune(lambda s: run(6, startup=20, steps=steps) if "compile" in s else run(10, steps=steps))
    if steps:
        assert not result.changes and "needs 5,000 steps to repay, and the script makes 500" in text(result)
    else:
        assert (result.changes[0].compile_s, result.changes[0].repaid_after_steps) == (20, pytest.approx(5000, abs=1))


def test_a_slow_compiler_is_not_taken_for_a_hang(tune):
    result = tune(lambda s: run(6, startup=60) if "compile" in s else run(10), budget_s=1000)
    assert names(result.changes) == ["compile"]


@pytest.mark.parametrize("budget_s", [16, 22, 30, 45, 60])
def test_a_small_budget_goes_to_the_top_finding(tune, budget_s):
    result = tune(lambda s: run(10 if "workers" in s else 30), loader_first, budget_s=budget_s)
    assert (result.speedup, names(result.changes)) == (3, ["workers"])
    assert bool(result.confirming_runs) == (budget_s >= 30) == ("Not confirmed" not in text(result))


def batches(settings):
    size = settings.get("batch-size", (8, 8))[1]
    status = "out-of-memory" if size > 100 else "ok"
    return run(10 + size, status=status, memory=size * 10**8, samples=size, output=f"acc: {1 - size / 100}")


@pytest.mark.parametrize(
    ("goals", "size"),
    [
        ({"batch_size": True}, 96),
        ({"max_memory": 5e9}, 48),
        ({"max_latency_ms": 40}, 28),
        ({"max_latency_ms": 15.5}, 5),
        ({"batch_size": True, "metric": Metric.parse("acc>=0.8")}, 20),
    ],
)
def test_the_batch_size_is_fitted_to_the_limits(tune, goals, size):
    result = tune(batches, **goals)
    assert result.fit.best.settings == {"batch-size": size}
    assert result.fit.throughput_gain == pytest.approx(size / (10 + size) / (8 / 18))
    assert f"multiply the learning rate by {size / 8:.3g} for SGD" in text(result)
    assert (result.speedup, result.changes) == (1, [])


def test_limits_that_nothing_meets_are_reported(tune):
    result = tune(batches, max_latency_ms=1)
    assert result.fit.best is None and result.summary == "Nothing that was tried stays within the limits."


def flags(settings):
    width, rate = int(settings.get("--width", 64)), float(settings.get("--lr", 0.001))
    loss = 32 / width + abs(rate - 0.01)
    return run(width, memory=width * 10**7, output=f"loss 9\nval_loss 5\n{{'loss': {loss}, 'epoch': 3}}")


def test_knobs_optimise_a_metric_within_limits(tune):
    knobs = [Knob.parse("width=32,64,128,256"), Knob.parse("lr=1e-4:1")]
    best = tune(flags, knobs=knobs, metric=Metric.parse("loss"), max_memory=2e9).fit.best
    assert best.settings["width"] == 128 and 0.005 < best.settings["lr"] < 0.02
    assert best.metric == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize(
    ("metric", "settings"), [(None, {"width": 16}), ("loss<=1.1", {"width": 32}), ("loss:hold", {})]
)
def test_knobs_seek_speed_while_a_metric_holds(tune, metric, settings):
    result = tune(flags, knobs=[Knob.parse("width=16,32,64,128")], metric=metric and Metric.parse(metric))
    assert result.fit.best.settings == settings and len(result.fit.options) == 5


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("", "--lr 2"),
        ("--lr 1 --x", "--lr 2 --x"),
        ("--lr=1 data", "--lr 2 data"),
        ("lr=1 x=3", "lr=2 x=3"),
        ("-lr 1", "-lr 2"),
    ],
)
def test_a_knob_replaces_the_flag_as_the_command_writes_it(given, expected):
    assert Knob.parse("lr=2").set(["python", "job.py", *given.split()], "2")[2:] == expected.split()

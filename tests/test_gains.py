"""Replay: a gain stops at the next bottleneck, is counted once, and is worth money."""

import random

import pytest
from builder import LOADER, Loop, TraceBuilder, random_trace
from support import GPU_FIXTURES, codes, ledger_us

import torchwhy
from torchwhy import TorchwhyError


def explained(tmp_path, step, **options):
    return torchwhy.explain(Loop().repeat(step).save(tmp_path), **options)


def test_a_gain_stops_at_the_next_bottleneck(tmp_path):
    def step(job):
        job.wait(8000)
        job.run("aten::mm", 5000)

    (finding,) = explained(tmp_path, step).findings
    assert (finding.rule, finding.gain_ms) == ("slow-python", pytest.approx(3.01, rel=0.01))


def test_faster_kernels_run_into_the_host(tmp_path):
    def step(job):
        for _ in range(100):
            job.run("aten::mm", 50, "ampere_sgemm_128x64_tn", host=30)

    assert explained(tmp_path, step).findings[0].gain_ms == pytest.approx(5 - 3 * 1.15, rel=0.02)


def test_a_sync_costs_the_idle_time_after_it_and_not_its_wait(tmp_path):
    def step(job):
        for _ in range(50):
            job.run("aten::view", host=20)
        job.run("aten::mm", 20_000)
        with job.within("aten::item"):
            job.sync()

    (finding,) = explained(tmp_path, step).findings
    assert (finding.rule, finding.gain_ms) == ("device-sync", pytest.approx(1.015, rel=0.02))


def test_two_fixes_do_not_both_get_the_same_idle_time(tmp_path):
    def step(job):
        job.wait(6000)
        with job.within(LOADER, "user_annotation"):
            job.wait(5000)
        job.run("aten::mm", 8000)

    result = explained(tmp_path, step)
    assert sum(finding.gain_ms for finding in result.findings) == pytest.approx(3.01, rel=0.02)
    assert len(result.findings) == 1


def test_faster_compute_exposes_the_collective_that_it_hid(tmp_path):
    trace = TraceBuilder(gpu="NVIDIA H100 80GB HBM3")
    for number in range(4):
        at, device = number * 100, 100 + number * 10_100
        trace.step(number, at, at + 100).op("aten::mm", at, at + 10, kernel=(device, device + 10_000, "ampere_sgemm"))
        trace.call("cudaStreamWaitEvent", at + 15, at + 16)
        trace.launch(at + 20, at + 30, (device + 1, device + 8_000, "ncclKernel_AllReduce"), stream=9)
        trace.call("cudaStreamWaitEvent", at + 35, at + 36)
        trace.op("aten::add", at + 40, at + 50, kernel=(device + 10_000, device + 10_100, "update"))
    assert torchwhy.explain(trace.write(tmp_path)).findings[0].gain_ms == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize("seed", range(80))
def test_gains_fit_in_the_step_and_the_critical_path_spans_it(tmp_path, seed):
    trace = torchwhy.load(random_trace(random.Random(seed)).write(tmp_path))
    result, path = torchwhy.explain(trace), torchwhy.critical_path(trace)
    assert sum(finding.gain_ms or 0 for finding in result.findings) <= result.step_ms
    assert path["duration_ns"].sum() / 1e6 == pytest.approx(sum(step.ms for step in result.steps))
    assert ((path["start_ns"] + path["duration_ns"])[:-1] == path["start_ns"][1:]).all()


def test_the_critical_path_crosses_between_host_and_device(tmp_path):
    trace = TraceBuilder().step(0, 0, 1000).op("aten::mm", 0, 100, kernel=(100, 500, "first"))
    trace.launch(110, 120, (120, 200, "beside it"), stream=8).op("aten::add", 130, 140, kernel=(500, 700, "second"))
    path = torchwhy.critical_path(trace.call("cudaStreamSynchronize", 150, 705).write(tmp_path))
    assert path.select("name", "duration_ns").rows() == [
        ("(host)", 100_000),
        ("first", 400_000),
        ("second", 200_000),
        ("(host)", 300_000),
    ]


def test_a_healthy_job_is_told_so_and_gets_its_hotspots():
    result = torchwhy.explain(GPU_FIXTURES / "compute_matmul.json.gz")
    assert (result.findings, [spot.name for spot in result.hotspots]) == ([], ["aten::matmul", "aten::add"])
    assert "Nothing is wrong" in str(result)


def test_a_bare_trace_names_the_users_function_and_not_a_librarys():
    finding = torchwhy.explain(GPU_FIXTURES / "compute_training.json.gz").findings[0]
    assert (finding.rule, finding.module) == ("float32-matmul", "Linear_*")
    assert (finding.where.file, finding.where.function) == ("record_gpu_fixtures.py", "step")


def test_price_and_watts(tmp_path):
    def step(job):
        job.wait(35_990)
        job.run("aten::mm", 18_000)

    result = explained(tmp_path, step, price=2, watts=500, steps="1-3")
    assert (result.money.total, result.energy_kwh.total) == pytest.approx((20, 5))
    assert result.money.savings == pytest.approx([10], rel=0.01)
    assert explained(tmp_path, step).money is None
    with pytest.raises(TorchwhyError, match="--price"):
        explained(tmp_path, step, price=-1)


class TestUnprofiledBaseline:
    @staticmethod
    def job():
        def step(job):
            job.wait(2000)
            for _ in range(200):
                job.run("aten::mm", 1, host=10)
            job.run("aten::mm", 1000)
            job.sync(extra=0)

        return Loop().repeat(step)

    def test_device_time_stays_and_the_part_with_the_events_shrinks(self, tmp_path):
        profiled = ledger_us(torchwhy.explain(self.job().write_run(tmp_path)))
        result = torchwhy.explain(self.job().write_run(tmp_path, baseline_us=4210))
        assert (result.step_ms, result.profiled_step_ms, result.step_basis) == (4.21, 5.01, "unprofiled")
        assert ledger_us(result) == pytest.approx({**profiled, "overhead": profiled["overhead"] - 800}, rel=0.005)

    def test_a_much_slower_baseline_is_not_guessed_at(self, tmp_path):
        result = torchwhy.explain(self.job().write_run(tmp_path, baseline_us=20_000))
        assert (result.verdict, result.step_ms, codes(result)) == ("unknown", 20, ["windows-differ"])


def test_a_window_that_ends_on_the_device_is_not_held_up_by_the_host(tmp_path):
    trace = TraceBuilder(gpu="NVIDIA H100 80GB HBM3").op("aten::mm", 0, 20, kernel=(20, 10_000, "ampere_sgemm"))
    (finding,) = torchwhy.explain(trace.call("cudaDeviceSynchronize", 100, 10_010).write(tmp_path)).findings
    assert (finding.rule, finding.gain_ms) == ("float32-matmul", pytest.approx(8.9, rel=0.02))


@pytest.mark.parametrize("stalls_at", [0, 17])
def test_a_rare_stall_is_found_in_a_long_trace_and_priced_by_its_mean(tmp_path, stalls_at):
    def step(job):
        for _ in range(600):
            job.run("aten::mm", 90)
        job.wait(3_000_000 if job.number % 50 == stalls_at else 0)

    result = torchwhy.explain(Loop(gpu=None).repeat(step, 100).save(tmp_path))
    assert (result.verdict, result.step_ms, result.findings[0].rule) == ("host", 120, "slow-python")
    assert result.findings[0].gain_ms == pytest.approx(60 * 0.9) and "60.0 ms a step" in result.findings[0].evidence


def test_stacks_discount_python_calls_and_not_a_sleep(tmp_path):
    def gain(calls):
        def step(job):
            for call in range(calls):
                job.frame("a.py(1): f", job.now + call * 5000 / calls, job.now + (call + 1) * 5000 / calls)
            job.wait(5000)
            job.run("aten::mm", 1000)

        return torchwhy.explain(Loop(gpu=None).repeat(step).save(tmp_path)).findings[0].gain_ms

    assert (gain(1), gain(2500)) == pytest.approx((4.5, 2), rel=0.01)

"""Ledgers of built traces, against figures worked out by hand."""

import json
import random

import pytest
from builder import AUTOGRAD, LOADER, Loop, TraceBuilder, random_trace, training_trace
from support import codes, ledger_us

import torchwhy


def one_step(end=1000):
    return TraceBuilder(gpu="Test GPU").step(0, 0, end)


def test_an_idle_device_is_blamed_on_what_the_host_was_doing(explain):
    trace = one_step(2000).label(LOADER, 0, 600)
    trace.op("aten::mm", 600, 620, kernel=(625, 725)).op("aten::add", 1900, 2000, kernel=(1990, 2000))
    result = explain(trace)
    assert ledger_us(result) == {"input": 600, "overhead": 110, "unattributed": 5, "compute": 110, "host": 1175}
    assert result.verdict == "host"


def test_input_that_the_device_hides_costs_nothing(explain):
    trace = one_step().op("aten::mm", 0, 10, kernel=(10, 990)).label(LOADER, 20, 900)
    result = explain(trace.op("aten::add", 900, 910, kernel=(990, 1000)))
    assert ledger_us(result) == {"compute": 990, "overhead": 10}
    assert result.verdict == "compute"


def test_busy_time_is_a_union_and_compute_hides_the_rest(explain):
    trace = one_step().op("aten::mm", 0, 2, kernel=(2, 400))
    trace.launch(2, 3, (300, 700, "ncclDevKernel_AllReduce"), stream=8)
    trace.launch(3, 4, (600, 1000, "Memcpy DtoH (Device -> Pinned)"), cat="gpu_memcpy", stream=9)
    result = explain(trace)
    assert ledger_us(result) == {"overhead": 2, "compute": 398, "communication": 300, "transfer": 300}
    assert (result.device.events, result.device.busy_ms) == (3, 0.998)


def test_a_copy_within_the_device_is_compute(explain):
    trace = one_step(100).launch(0, 1, (1, 100, "Memcpy DtoD (Device -> Device)"), cat="gpu_memcpy")
    assert ledger_us(explain(trace)) == {"overhead": 1, "compute": 99}


def test_waiting_in_a_sync_is_not_a_cost_of_the_sync(explain):
    trace = one_step().op("aten::mm", 0, 10, kernel=(10, 980))
    trace.op("aten::item", 20, 1000).call("cudaStreamSynchronize", 25, 995)
    assert ledger_us(explain(trace)) == {"compute": 970, "overhead": 30}


def test_the_profilers_own_time_is_never_the_verdict(explain):
    trace = one_step(5000).op("aten::mm", 0, 4500).launch(5, 4500, (4500, 5000))
    trace.add("overhead", "Activity Buffer Request", 10, 4490, pid=-1, tid=0).call("cudaDeviceSynchronize", 5100, 9000)
    result = explain(trace)
    assert ledger_us(result) == {"profiler": 4480, "overhead": 20, "compute": 500}
    assert result.verdict == "compute"


def test_the_main_thread_explains_a_gap_before_the_backward_thread_launches(explain):
    trace = one_step().label(LOADER, 0, 900)
    trace.op("autograd::engine::evaluate_function: MmBackward0", 900, 950, kernel=(950, 1000), tid=AUTOGRAD)
    assert ledger_us(explain(trace)) == {"input": 900, "overhead": 50, "compute": 50}


def test_a_long_cpu_operator_in_a_gpu_job_is_host_work(explain):
    trace = one_step().op("aten::randn", 0, 800).op("aten::mm", 800, 900, kernel=(900, 1000))
    assert ledger_us(explain(trace)) == {"host": 800, "overhead": 100, "compute": 100}


def test_launched_work_that_does_not_start_is_not_guessed_at(explain):
    result = explain(one_step().op("aten::mm", 0, 10, kernel=(900, 1000)))
    assert ledger_us(result) == {"overhead": 10, "unattributed": 890, "compute": 100}
    assert result.verdict == "unknown"


def test_on_a_cpu_dispatch_is_overhead_and_the_rest_of_an_operator_is_compute(explain):
    trace = TraceBuilder().step(0, 0, 1000).op("aten::matmul", 0, 506).op("aten::mm", 3, 503)
    result = explain(trace.op("aten::add", 600, 604))
    assert ledger_us(result) == {"compute": 490, "overhead": 114, "host": 396}
    assert result.device is None


def test_on_a_cpu_a_pause_under_a_gloo_collective_is_communication(explain):
    trace = TraceBuilder().step(0, 0, 2000).op("c10d::allreduce_", 0, 10).label("gloo:all_reduce", 10, 1500, tid=7)
    assert ledger_us(explain(trace)) == {"overhead": 10, "communication": 1490, "host": 500}


@pytest.mark.parametrize(
    ("stalls", "verdict"),
    [((240, 0, 0), "compute"), ((250, 0, 0), "input"), ((200, 0, 200), "compute"), ((200, 170, 140), "input")],
)
def test_one_cause_needs_a_quarter_and_several_need_half(explain, stalls, verdict):
    loading, talking, _ = stalls
    trace = one_step().label(LOADER, 0, loading).op("aten::mm", loading, loading, kernel=(sum(stalls), 1000))
    trace.launch(loading, loading, (loading, loading + talking, "ncclKernel_x"))
    trace.launch(loading, loading, (loading + talking, sum(stalls), "Memcpy HtoD"), cat="gpu_memcpy")
    assert explain(trace, steps=0).verdict == verdict


def test_phases_follow_the_launch_not_the_kernel(explain):
    trace = one_step(100).label(LOADER, 0, 20).op("aten::mm", 20, 30, kernel=(30, 330), **{"Sequence number": 5})
    backward = {"Sequence number": 5, "Fwd thread id": 1}
    trace.op("autograd::engine::evaluate_function: MmBackward0", 40, 50, kernel=(330, 930), tid=AUTOGRAD, **backward)
    trace.label("Optimizer.step#SGD.step", 60, 80).op("aten::add_", 65, 75, kernel=(930, 1000))
    phases = {phase: round(ms * 1000) for phase, ms in explain(trace).phases_ms.items()}
    assert phases == {"data": 20, "forward": 310, "backward": 600, "optimizer": 70}


def test_a_label_gets_the_device_time_that_it_launched(explain):
    trace = one_step().label("agent", 0, 1000).label("encode", 0, 20).op("aten::mm", 0, 20, kernel=(20, 400))
    trace.label("search", 20, 900).label("decode", 900, 1000).op("aten::mm", 900, 950, kernel=(950, 1000))
    regions = {region.name: round(region.ms * 1000) for region in explain(trace).regions}
    assert regions == {"agent": 1000, "search": 500, "encode": 400, "decode": 100}


def test_each_device_has_a_ledger_of_its_own(explain):
    trace = one_step().op("aten::mm", 0, 1000).launch(0, 10, (10, 1000)).launch(10, 20, (20, 120), device=1)
    assert (explain(trace).subject.device, codes(explain(trace))) == (0, ["one-device"])
    assert ledger_us(explain(trace, device=1))["compute"] == 100
    assert explain(trace).device.busy_ms == 1.09


class TestMissingEvidence:
    def test_launches_without_kernels_are_lost_data(self, explain):
        result = explain(one_step().op("aten::mm", 0, 900).launch(10, 20))
        assert (result.verdict, ledger_us(result)) == ("unknown", {"unattributed": 1000})

    def test_a_gpu_job_recorded_on_the_cpu_alone(self, explain):
        assert explain(one_step().op("aten::cudnn_convolution", 0, 900)).verdict == "unknown"

    def test_a_cpu_job_on_a_machine_with_a_gpu(self, explain):
        result = explain(one_step().op("aten::mkldnn_convolution", 0, 990))
        assert (result.verdict, codes(result)) == ("compute", [])

    def test_steps_after_the_device_buffer_filled_are_left_out(self, explain):
        trace = training_trace(steps=6)
        trace.events = [e for e in trace.events if e["ts"] < 3000 or e["cat"] not in ("kernel", "cuda_runtime")]
        result = explain(trace)
        assert [step.status for step in result.steps] == ["steady"] * 3 + ["lost"] * 3
        assert result.ledger_ms == pytest.approx(explain(training_trace()).ledger_ms)

    def test_a_captured_graph_loses_nothing(self, explain):
        trace = one_step().call("cudaStreamBeginCapture", 0, 5).op("aten::mm", 10, 800).launch(20, 30)
        result = explain(
            trace.call("cudaStreamEndCapture", 890, 900).launch(900, 910, (910, 1000), name="cudaGraphLaunch")
        )
        assert (result.verdict, codes(result)) == ("startup", [])


@pytest.mark.parametrize("seed", range(150))
def test_the_ledger_adds_up_on_any_trace(explain, seed):
    result = explain(random_trace(random.Random(seed)))
    counted = [step.ms for step in result.steps if step.counted]
    assert sum(result.ledger_ms.values()) == pytest.approx(result.step_ms)
    assert result.step_ms == pytest.approx(sum(counted) / len(counted))
    assert sum(result.phases_ms.values()) == pytest.approx(result.step_ms if result.phases_ms else 0)
    assert all(0 < region.ms <= result.step_ms * (1 + 1e-9) for region in result.regions)
    assert str(result).startswith(result.summary[:20])


@pytest.mark.parametrize("seed", range(60))
def test_the_steps_span_the_trace_and_hold_its_busy_time(explain, seed):
    trace = random_trace(random.Random(seed))
    result = explain(trace)
    if result.step_source == "window" and result.device:
        spans = [(event["ts"], event["ts"] + event["dur"]) for event in trace.events]
        assert result.step_ms == pytest.approx(float(max(e for _, e in spans) - min(s for s, _ in spans)) / 1000)
        busy = sum(result.ledger_ms.get(cause, 0) for cause in ("compute", "communication", "transfer", "startup"))
        assert busy >= result.device.busy_ms - 1e-9
    if result.step_source == "marked":
        marks = [event for event in trace.events if event["name"].startswith("ProfilerStep")]
        host_ms = float(marks[-1]["ts"] + marks[-1]["dur"] - marks[0]["ts"]) / 1000
        assert len(result.steps) == len(marks)
        assert result.device or sum(step.ms for step in result.steps) == pytest.approx(host_ms)


def test_an_optimizers_closure_is_not_the_optimizer(explain):
    trace = TraceBuilder().step(0, 0, 1000).label("Optimizer.step#SGD.step", 0, 1000)
    trace.op("aten::mm", 0, 300, **{"Sequence number": 5}).op("aten::add_", 900, 1000)
    trace.op("MmBackward0", 300, 900, **{"Sequence number": 5, "Fwd thread id": 1})
    assert explain(trace).phases_ms == {"forward": 0.3, "backward": 0.6, "optimizer": 0.1}


@pytest.mark.parametrize(("end", "finished"), [(30_000, True), (33_000, True), (60_000, False)])
def test_a_wait_for_gloo_is_communication_however_late_its_label_closes(explain, end, finished):
    trace = TraceBuilder().step(0, 0, 34_000).op("c10d::allreduce_", 0, 50).op("aten::t", 60, 100)
    trace.label("gloo:all_reduce", 40, end, tid=7, finished=finished)
    trace.op("torch.distributed.ddp.reducer::copy_bucket_to_grad", 30_020, 30_100).op("aten::mm", 30_100, 34_000)
    assert explain(trace).ledger_ms["communication"] == pytest.approx(29.96, abs=0.05)


def test_stalls_that_only_the_unprofiled_steps_had_are_not_spread_over_compute(tmp_path):
    folder = Loop(gpu=None).repeat(lambda job: job.run("aten::mm", 18_000)).write_run(tmp_path)
    run = json.loads((folder / "run.json").read_text())
    baseline = [13_000_000] * 49 + [313_000_000]
    run["ranks"][0] |= {"baseline_ns": baseline, "baseline_total_ns": sum(baseline)}
    (folder / "run.json").write_text(json.dumps(run))
    result = torchwhy.explain(folder)
    assert (result.verdict, result.ledger_ms["unattributed"]) == ("unknown", pytest.approx(6))

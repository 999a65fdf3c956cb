"""Finding steps, following them onto the device, and keeping the unsteady ones out."""

import json

import pytest
from builder import LOADER, Loop, TraceBuilder, training_trace
from support import codes, statuses

import torchwhy
from torchwhy import TorchwhyError


def cpu_steps(*lengths, operators=None):
    trace, at = TraceBuilder(), 0
    for number, length in enumerate(lengths):
        trace.step(number, at, at + length)
        count = operators[number] if operators else 10
        for index in range(count):
            trace.op("aten::mm", at + index * length / count, at + (index + 1) * length / count)
        at += length
    return trace


def test_a_step_lasts_until_its_device_work_ends(explain):
    trace = TraceBuilder().kernel(0, 5000)  # queued before recording began
    for number in range(3):
        trace.step(number, number * 100, number * 100 + 100)
        trace.op("aten::mm", number * 100, number * 100 + 50, kernel=(5000 + number * 1000, 6000 + number * 1000))
    result = explain(trace)
    assert [step.ms for step in result.steps] == [1, 1, 1]
    assert result.ledger_ms == {"compute": 1}


@pytest.mark.parametrize(
    ("lengths", "expected"),
    [
        ((9000, 1000, 1000, 1000), ["cold", "steady", "steady", "steady"]),
        ((9000, 5000, 1000, 1000, 1000), ["cold", "cold", "steady", "steady", "steady"]),
        ((1300, 1000, 1000, 1000), ["steady"] * 4),
        ((4000, 1000, 1000, 4000, 1000, 1000), ["steady"] * 6),
    ],
)
def test_slow_first_steps_are_cold_unless_the_stall_comes_back(explain, lengths, expected):
    result = explain(cpu_steps(*lengths))
    steady = [length / 1000 for length, status in zip(lengths, expected, strict=True) if status == "steady"]
    assert statuses(result) == expected
    assert result.step_ms == pytest.approx(sum(steady) / len(steady))
    assert ("cold-steps" in codes(result)) == ("cold" in expected)


def test_a_step_that_compiles_is_cold_unless_they_all_do(explain):
    trace = cpu_steps(1000, 1000, 1000, 1000).label("dynamo", 2000, 2600)
    assert statuses(explain(trace)) == ["steady", "steady", "cold", "steady"]
    for at in (0, 1000, 3000):
        trace.label("dynamo", at, at + 600)
    assert (explain(trace).verdict, statuses(explain(trace))) == ("startup", ["steady"] * 4)


def test_empty_and_partial_steps_are_left_out_and_named(explain):
    result = explain(cpu_steps(400, 1000, 1000, 1000, 5, operators=[4, 10, 10, 10, 0]))
    assert statuses(result) == ["partial", "steady", "steady", "steady", "empty"]
    assert (result.step_ms, codes(result)) == (1, ["partial-steps", "empty-steps"])


def test_a_trace_of_one_empty_step_has_no_verdict(explain):
    assert explain(cpu_steps(50, operators=[0])).verdict == "unknown"


def test_steps_can_be_chosen(explain):
    trace = cpu_steps(9000, 1000, 2000, 3000)
    assert [explain(trace, steps=steps).step_ms for steps in ("0", "1-2", "2-", "0,3", [1, 3], 2)] == [
        9,
        1.5,
        2.5,
        6,
        2,
        2,
    ]
    for wrong in ("7", "one", "3-1", ""):
        with pytest.raises(TorchwhyError, match="step"):
            explain(trace, steps=wrong)


class TestWithoutMarks:
    def test_optimizer_steps_end_steps(self, explain):
        trace = TraceBuilder()
        for at in range(0, 5000, 1000):
            trace.op("aten::mm", at, at + 900).label("Optimizer.step#SGD.step", at + 900, at + 1000)
        result = explain(trace)
        assert (result.step_source, result.step_ms, result.spread.count) == ("optimizer", 1, 5)

    def test_two_optimizers_that_take_turns_make_one_step(self, explain):
        trace = TraceBuilder()
        for at in range(0, 5000, 1000):
            trace.op("aten::mm", at, at + 100).label("Optimizer.step#Adam.step", at + 100, at + 200)
            trace.op("aten::mm", at + 200, at + 500).op("aten::mm", at + 500, at + 900)
            trace.label("Optimizer.step#Adam.step", at + 900, at + 1000)
        assert explain(trace).step_ms == 1

    def test_a_repeating_sequence_makes_steps(self, explain):
        trace = training_trace(steps=5)
        trace.events = [event for event in trace.events if not event["name"].startswith("ProfilerStep")]
        result = explain(trace)
        assert (result.step_source, len(result.steps), result.spread.median_ms) == ("repetition", 5, 1)

    def test_a_loop_is_cut_where_its_body_begins(self, explain):
        trace = TraceBuilder().op("aten::randn", 0, 50)
        for at in range(100, 4100, 1000):
            trace.op("aten::mm", at, at + 400).op("aten::relu", at + 400, at + 500).op("aten::mm", at + 500, at + 1000)
        assert [step.ms for step in explain(trace).steps] == [1] * 4

    def test_the_layers_of_one_pass_are_not_steps(self, explain):
        trace = TraceBuilder().op("aten::embedding", 0, 100)
        for at in range(100, 12100, 1000):
            trace.op("aten::layer_norm", at, at + 100).op("aten::linear", at + 100, at + 1000)
        result = explain(trace)
        assert (result.step_basis, result.step_ms) == ("window", 12.1)

    def test_the_closing_sync_is_outside_the_window(self, explain):
        trace = TraceBuilder().label(LOADER, 0, 10).op("aten::mm", 10, 20, kernel=(20, 100))
        assert explain(trace.call("cudaDeviceSynchronize", 900, 5000)).step_ms == 0.1


def test_steps_can_be_chosen_by_an_iterator(tmp_path):
    from test_memory import Heap

    path = Heap().repeat(Heap.layers).write(tmp_path)
    assert torchwhy.explain(path, steps=iter([1, 2])) == torchwhy.explain(path, steps="1-2")


@pytest.mark.parametrize("had_a_core", [True, False])
def test_a_stall_is_left_out_only_if_other_work_had_the_core(tmp_path, had_a_core):
    run = (
        Loop(gpu=None).repeat(lambda job: job.run("aten::add", 5000 if job.number == 5 else 2), 20).write_run(tmp_path)
    )
    index = json.loads((run / "run.json").read_text())
    index["ranks"][0]["windows"][0]["core_wait_ns"] = [5_000_000 * (n == 5 and not had_a_core) for n in range(20)]
    (run / "run.json").write_text(json.dumps(index))
    result = torchwhy.explain(run)
    assert (statuses(result)[5], result.verdict) == (("steady", "compute") if had_a_core else ("preempted", "overhead"))

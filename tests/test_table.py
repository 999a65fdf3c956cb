import csv
import json
import random

import pytest
import torch
from builder import AUTOGRAD, TraceBuilder, random_trace, training_trace
from support import FIGURES, GPU_FIXTURES, rows
from torch import nn
from torch.profiler import profile, record_function, schedule

import torchwhy
from torchwhy import TorchwhyError


def transformer():
    return nn.TransformerEncoderLayer(32, 4, 64, batch_first=True), torch.randn(2, 8, 32)


def convnet():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)), torch.randn(2, 3, 12, 12)


def profiled(make, **options):
    model, x = make()
    optimizer = torch.optim.Adam(model.parameters())
    with profile(schedule=schedule(wait=1, warmup=1, active=3, repeat=1), **options) as profiler:
        for _ in range(5):
            with record_function('my "forward"'):
                loss = model(x).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            profiler.step()
    return profiler


@pytest.mark.parametrize("make", [transformer, convnet])
@pytest.mark.parametrize("options", [{}, {"record_shapes": True, "profile_memory": True}], ids=["plain", "detail"])
def test_operators_agree_with_key_averages_on_the_cpu(make, options):
    profiler = profiled(make, **options)
    ours = rows(torchwhy.table(profiler))
    theirs = {row.key: row for row in profiler.key_averages() if row.key != "[memory]"}
    assert ours.keys() == theirs.keys()
    for name, row in theirs.items():
        assert ours[name][:3] == pytest.approx([row.count, row.self_cpu_time_total, row.cpu_time_total], abs=1e-3), name


@pytest.mark.parametrize("path", sorted(GPU_FIXTURES.glob("*.json.gz")), ids=lambda path: path.name.split(".")[0])
def test_recorded_gpu_jobs_get_their_planted_verdict_and_pytorchs_table(path):
    name = path.name.split(".")[0]
    assert torchwhy.explain(path).verdict == name.split("_")[0]
    theirs = json.loads((GPU_FIXTURES / f"{name}.key_averages.json").read_text())["rows"]
    ours = rows(torchwhy.table(path))
    ours.pop("(launch not recorded)", None)
    # PyTorch loses the kernels of a bare graph launch, and counts those after a lazy load twice.
    compared = 3 if name in ("compute_graph", "startup_first_call") else 5
    assert {key: row[:compared] for key, row in ours.items()} == {key: row[:compared] for key, row in theirs.items()}


def test_modules_and_functions_of_a_live_model_get_their_backward_work():
    trace = torchwhy.load(profiled(convnet, with_stack=True, record_shapes=True))
    operators, modules = rows(torchwhy.table(trace)), rows(torchwhy.table(trace, by="module"))
    both_ways = operators["aten::conv2d"][2] + operators["ConvolutionBackward0"][2]
    assert modules["Conv2d_0"][0] == 3
    assert both_ways <= modules["Conv2d_0"][2] <= modules["Sequential_0"][2]
    assert any(name.endswith(": profiled") for name in rows(torchwhy.table(trace, by="function")))
    assert "aten::conv2d float[2, 3, 12, 12], float[4, 3, 3, 3], float[4]" in rows(torchwhy.table(trace, by="shape"))


@pytest.fixture
def layered(tmp_path):
    trace = TraceBuilder().step(0, 0, 1000).label("fwd", 0, 400).label("bwd", 400, 900)
    trace.frame("train.py(1): main", 0, 1000).frame("nn.Module: Net_0", 0, 300).frame("nn.Module: Linear_0", 10, 110)
    trace.op("aten::linear", 20, 100, **{"Sequence number": 1}).op("aten::mm", 30, 90, kernel=(100, 300, "gemm"))
    trace.op("aten::relu", 120, 140, kernel=(300, 310, "relu")).op("aten::relu", 150, 200, kernel=(310, 340, "relu"))
    trace.op("MmBackward0", 500, 600, kernel=(600, 1000), tid=AUTOGRAD, **{"Sequence number": 1, "Fwd thread id": 1})
    return trace.kernel(0, 50, "earlier").write(tmp_path)


def test_each_view_of_one_trace(layered):
    def view(by, **options):
        return rows(torchwhy.table(layered, by=by, **options))

    assert view("operator")["aten::linear"] == [1, 20, 80, 0, 200]
    assert view("operator")["(launch not recorded)"] == [1, 0, 0, 50, 50]
    assert view("kernel") == {"gemm": [2, 0, 0, 600, 600], "earlier": [1, 0, 0, 50, 50], "relu": [2, 0, 0, 40, 40]}
    assert view("annotation")["bwd"] == [1, 500, 500, 400, 400]
    assert view("module")["Linear_0"] == [1, 200, 200, 600, 600]
    assert view("module")["Net_0"] == [1, 200, 400, 40, 640]
    assert view("function")["train.py(1): main"][4] == 640
    assert list(view("operator", contains="RELU")) == ["aten::relu"]
    assert list(view("kernel", sort="name")) == ["earlier", "gemm", "relu"]


def test_median_and_worst_call(layered):
    (relu,) = torchwhy.table(layered, contains="relu").frame.to_dicts()
    assert [relu[f"{which}_{side}_us"] for side in ("cpu", "device") for which in ("median", "max")] == [35, 50, 20, 30]


def test_the_tree_and_the_stacks_go_from_label_to_kernel(layered, cli):
    chain = ["ProfilerStep*", "fwd", "aten::linear", "aten::mm", "cudaLaunchKernel", "gemm"]
    tree = torchwhy.table(layered, tree=True, contains="aten::mm")
    assert (tree.columns["name"], tree.columns["depth"]) == (chain, list(range(6)))
    stacks = cli("table", layered, "--format", "collapsed").stdout.splitlines()
    assert f"{';'.join(chain)} 200000" in stacks
    assert sum(int(line.rsplit(" ", 1)[1]) for line in stacks) == 690_000


def test_recursion_counts_once_in_a_functions_total(tmp_path):
    trace = TraceBuilder().op("aten::mm", 0, 100).frame("a.py(1): f", 0, 100).frame("a.py(1): f", 10, 50)
    assert rows(torchwhy.table(trace.write(tmp_path), by="function"))["a.py(1): f"][:3] == [2, 100, 100]


def test_steps_narrow_the_table(tmp_path):
    assert rows(torchwhy.table(training_trace().write(tmp_path), steps="1-2"))["aten::mm"][::3] == [6, 120]


@pytest.mark.parametrize(
    ("by", "remedy"), [("shape", "record_shapes"), ("module", "with_stack"), ("line", "torchwhy run")]
)
def test_a_view_without_data_says_what_to_record(tmp_path, by, remedy):
    with pytest.raises(TorchwhyError, match=remedy):
        torchwhy.table(TraceBuilder().op("aten::mm", 0, 1).write(tmp_path), by=by)


def test_csv_and_json_hold_every_row(tmp_path, cli):
    trace = TraceBuilder()
    for index in range(100):
        trace.op(f"op{index}", index * 10, index * 10 + 5)
    path = trace.label("=cmd|' /C calc'!A0", 0, 1000).write(tmp_path)
    header, *body = csv.reader(cli("table", path, "--format", "csv").stdout.splitlines())
    assert (header[:6], len(body)) == (["name", *FIGURES], 101)
    assert body[0][:4] == ["'=cmd|' /C calc'!A0", "1", "500.0", "1000.0"]
    assert len(json.loads(cli("table", path, "--format", "json").stdout)["rows"]) == 101


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("tree", [False, True])
def test_self_times_add_up_to_the_whole_and_no_more(tmp_path, seed, tree):
    trace = random_trace(random.Random(seed))
    columns = torchwhy.table(trace.write(tmp_path), tree=tree).columns
    device_us = sum(event["dur"] for event in trace.events if event["pid"] == 0)
    assert sum(columns["self_device_us"]) == pytest.approx(float(device_us))
    assert sum(columns["self_cpu_share"]) == pytest.approx(1)
    assert min(columns["self_cpu_us"]) >= 0


@pytest.mark.parametrize("seed", range(40))
def test_nesting_equals_that_of_a_plain_stack(tmp_path, seed):
    rng, trace = random.Random(seed), TraceBuilder()
    for _ in range(200):
        start = rng.randrange(300)
        trace.op("aten::mm", start, start + rng.choice([0, 1, 2, 5, 30, 200]), tid=rng.randint(1, 2))
    host = torchwhy.load(trace.write(tmp_path)).host
    expected, stack = [], []
    for row, (thread, start, length) in enumerate(host.select("thread", "start_ns", "duration_ns").iter_rows()):
        while stack and (stack[-1][0] != thread or start >= stack[-1][1] or start + length > stack[-1][1]):
            stack.pop()
        expected.append(stack[-1][2] if stack else None)
        stack.append((thread, start + length, row))
    assert host["parent"].to_list() == expected


def test_codes_past_16_bits_stay_exact(tmp_path):
    """Columns are as narrow as their values allow, so these cross each limit: names, shapes, threads and ids."""
    trace, count = TraceBuilder(gpu="GPU"), 17_000
    for n in range(count):
        trace._ids = n << 18
        shapes = {"Input Dims": [[n + 1]], "Input type": [f"t{n}"]}
        trace.op(f"op::n{n}", 10 * n, 10 * n + 8, (10 * n + 8, 10 * n + 9, f"k{n}"), tid=1000 + n, **shapes)
    found = rows(torchwhy.table(trace.write(tmp_path), by="shape", contains="op::"))
    assert found == {f"op::n{n} t{n}[{n + 1}]": [1, 4, 8, 1, 1] for n in range(count)}


def test_a_tree_of_more_names_than_16_bits_hold(tmp_path):
    trace = TraceBuilder()
    for n in range(33_000):
        trace.op(f"op::n{n}", 10 * n, 10 * n + 8)
    assert len(torchwhy.table(trace.write(tmp_path), tree=True).columns["name"]) == 33_000

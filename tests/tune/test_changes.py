"""Changes reach an unmodified job, are told apart by their results, and can be made by hand as printed."""

import functools
import sys
from types import SimpleNamespace

import pytest
import torch

from torchwhy.tune.drift import drift
from torchwhy.tune.edits import Editor
from torchwhy.tune.run_report import Job, Sampled, Site
from torchwhy.tune.runner import scratch_runner

TRAINING = """\
import torch
from torch import nn
from torch.utils.data import DataLoader

torch.manual_seed(0)
torch.set_num_threads(2)
model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Dropout(), nn.Sequential(nn.Flatten()), nn.Linear(16, 1))
model[2].forward = torch.autocast("cpu")(model[2].forward)
scaler = torch.amp.GradScaler("cpu")
optimizer = torch.optim.Adam(
    model.parameters(),
    foreach=True,  # (on purpose)
)
loader = DataLoader(torch.randn(48, 3, 4, 4), 4, shuffle=(not False))
for step, images in enumerate(loader):
    optimizer.zero_grad()
    with torch.autograd.detect_anomaly():
        scaler.scale(model(images).square().mean()).backward()
        anomaly = torch.is_anomaly_enabled()
    if step in (0, 1, 5):
        model[0].bias.grad.fill_(torch.inf)
    scaler.step(optimizer)
    scaler.update()
print(loader.num_workers, loader.prefetch_factor, optimizer.defaults["fused"], torch.get_num_threads(), anomaly)
"""
INFERENCE = """\
import numpy as np
import torch

class Noisy(torch.utils.data.Dataset):
    def __len__(self):
        return 48
    def __getitem__(self, index):
        return torch.randn(3, 4, 4) + offset

offset = np.random.default_rng().random()
model = torch.nn.Conv2d(3, 4, 3)
for images in torch.utils.data.DataLoader(Noisy(), batch_size=4):
    result = model(images)
print(len(result), result.is_inference(), model.weight.is_contiguous())
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def measure(source, kind, changes):
        (tmp_path / "job.py").write_text(source)
        ending, report = runner.measure([sys.executable, "-W", "ignore", "job.py"], changes, kind, 60, 120, 0)
        assert ending.status == "ok", ending.output
        return ending.output.splitlines()[-1], report

    with scratch_runner() as runner:
        yield measure


def by_hand(source, sites, changes):
    editor = Editor(sites, on_gpu=False)
    for name, value in changes.items():
        for edit in editor.advise(name, value).edits:
            source = source.replace(edit.before, edit.after)
    return source


def test_training_changes_are_made_and_the_printed_lines_make_the_same_ones(run, capsys, request):
    changes = {"workers": 2, "prefetch": 8, "optimizer": "fused", "threads": 1, "anomaly-off": True}
    _, before = run(TRAINING, "optimizer", {})
    printed, after = run(TRAINING, "optimizer", changes)
    assert printed == "2 8 True 1 False"
    assert drift(before, after).size < 1e-4
    assert (before.steps_run, after.steps_run, after.samples_per_step, after.ended) == (12, 12, 4, True)
    assert before.job.seeded and before.job.autocast == "bfloat16"

    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    exec(by_hand(TRAINING, after.sites, changes), {})
    assert capsys.readouterr().out.strip() == printed


def test_drift_tells_other_random_numbers_from_lower_precision(run):
    changes = {"inference-mode": True, "channels-last": True}
    _, before = run(INFERENCE, "module", {})
    printed, exact = run(INFERENCE, "module", changes)
    assert printed == "4 True False"
    assert not drift(before, exact).matters and not before.job.seeded
    edited = by_hand(INFERENCE, exact.sites, changes)
    assert "    with torch.inference_mode():\n        result = model(images)" in edited
    assert "\nmodel.to(memory_format=torch.channels_last)\n" in edited

    rounded = drift(before, run(INFERENCE, "module", {"autocast": "bfloat16"})[1])
    assert rounded.matters and not rounded.is_random and rounded.size < 0.05
    reseeded = drift(before, run(INFERENCE, "module", {"workers": 2})[1])
    assert reseeded.matters and reseeded.other_draws and reseeded.size > 0.1


def losses(values, devices=(), **facts):
    job = Job(True, True, None, 1, 1, list(devices), **facts)
    return SimpleNamespace(results=Sampled([{"loss": [[value]]} for value in values], {}, 1e-7), job=job)


@pytest.mark.parametrize(
    ("facts", "matters"),
    [
        ({"cudnn_tf32": True}, True),
        ({"cudnn_tf32": True, "devices": [{}]}, False),
        ({"autocast": "float16"}, False),
        ({"dtypes": {"bfloat16": 1}}, False),
    ],
)
def test_the_tolerance_follows_the_arithmetic_inside_the_model(facts, matters):
    assert drift(losses([1.0], **facts), losses([1.001], **facts)).matters == matters


def test_late_losses_may_creep_apart_but_not_jump():
    steady = losses([1.0] * 40)
    assert not drift(steady, losses(1 + 1e-8 * 1.5**step for step in range(40))).matters
    assert drift(steady, losses([1.0] * 15 + [1.02] * 25)).matters


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        (
            "compile",
            "net = make()\nnet.load_state_dict(saved)\nloss(net(x))",
            "net = make()\ncompiled_net = torch.compile(net)\nnet.load_state_dict(saved)\nloss(compiled_net(x))",
        ),
        ("compile", "net = make()\ndef step(net):\n    net(x)", None),
        ("channels-last", "if a:\n    net = make()\nelse:\n    net = other()\nnet(x)", None),
        (
            "channels-last",
            "net = make()\nnet(x)\nnet = None",
            "net = make()\nnet.to(memory_format=torch.channels_last)\nnet(x)\nnet = None",
        ),
        (
            "cudnn-benchmark",
            "import torch\ncudnn.benchmark = False\nnet(x)",
            "import torch\ntorch.backends.cudnn.benchmark = True\nnet(x)",
        ),
        (
            "tf32",
            "import torch\nif exact:\n    matmul.allow_tf32 = False\nnet(x)",
            "import torch\n{0}\nif exact:\n    {0}\nnet(x)".format('torch.set_float32_matmul_precision("high")'),
        ),
    ],
)
def test_lines_are_printed_only_where_they_do_what_was_measured(tmp_path, name, source, expected):
    (tmp_path / "job.py").write_text(source)
    line = source[: source.index("net(x)")].count("\n") + 1
    site = Site(str(tmp_path / "job.py"), line, "Sequential", "net", is_torchs=True)
    assert by_hand(source, {"model": [site]}, {name: "default"}) == (expected or source)

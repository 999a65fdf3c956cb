"""Changes reach an unmodified job, are told apart by their results, and can be made by hand as printed."""

import sys

import pytest

from torchwhy.tune.drift import drift
from torchwhy.tune.edits import Editor
from torchwhy.tune.run_report import Sampled
from torchwhy.tune.runner import scratch_runner

TRAINING = """\
import torch
from torch import nn
from torch.utils.data import DataLoader

torch.set_num_threads(2)
model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Dropout(), nn.Flatten(), nn.Linear(16, 1))
optimizer = torch.optim.Adam(
    model.parameters(),
    foreach=True,  # (on purpose)
)
loader = DataLoader(torch.randn(48, 3, 4, 4), 4, shuffle=(not False))
for images in loader:
    with torch.autograd.detect_anomaly():
        model(images).square().mean().backward()
        anomaly = torch.is_anomaly_enabled()
    optimizer.step()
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


def by_hand(source, report, changes):
    editor = Editor(report.sites, on_gpu=False)
    for name, value in changes.items():
        (edit,) = editor.advise(name, value).edits
        source = source.replace(edit.before, edit.after)
    return source


def test_training_changes_are_made_and_the_printed_lines_make_the_same_ones(run):
    changes = {"workers": 2, "prefetch": 8, "optimizer": "fused", "threads": 1, "anomaly-off": True}
    _, before = run(TRAINING, "optimizer", {})
    printed, after = run(TRAINING, "optimizer", changes)
    assert printed == "2 8 True 1 False"
    assert not drift(before.results, after.results).matters
    assert (after.steps_run, after.samples_per_step, after.ended) == (12, 4, True)
    assert run(by_hand(TRAINING, after, changes), "optimizer", {})[0] == printed


def test_drift_tells_other_random_numbers_from_lower_precision(run):
    changes = {"inference-mode": True, "channels-last": True}
    _, before = run(INFERENCE, "module", {})
    printed, exact = run(INFERENCE, "module", changes)
    assert printed == "4 True False"
    assert not drift(before.results, exact.results).matters
    edited = by_hand(INFERENCE, exact, changes)
    assert "    with torch.inference_mode():\n        result = model(images)" in edited
    assert "\nmodel.to(memory_format=torch.channels_last)\n" in edited

    rounded = drift(before.results, run(INFERENCE, "module", {"autocast": "bfloat16"})[1].results)
    assert rounded.matters and not rounded.is_random and rounded.size < 0.05
    reseeded = drift(before.results, run(INFERENCE, "module", {"workers": 2})[1].results)
    assert reseeded.matters and reseeded.is_random and reseeded.size > 0.1


def test_late_losses_may_creep_apart_but_not_jump():
    def losses(values):
        return Sampled([{"loss": [[value]]} for value in values], {}, 1e-7)

    steady = losses([1.0] * 40)
    assert not drift(steady, losses(1 + 1e-8 * 1.5**step for step in range(40))).matters
    assert drift(steady, losses([1.0] * 15 + [1.02] * 25)).matters

"""Memory and generation, recorded live."""

import gc

import pytest

import torchwhy

MIB = 1 << 20

TRAINING = """\
import collections, sys, torch
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(64, 1024), torch.nn.Tanh(), torch.nn.Linear(1024, 512))
optimizer = torch.optim.Adam(model.parameters())
inputs = torch.ones(128, 64)
history = collections.deque(maxlen=int(sys.argv[1]))
for step in range(int(sys.argv[2])):
    model(inputs).square().mean().backward()
    optimizer.step()
    history.append(torch.ones(1024, 1024))
    optimizer.zero_grad()
if len(history) == int(sys.argv[2]):
    torch.empty(2**45)
"""


def test_a_leak_is_found_at_its_line_and_named_when_memory_runs_out(run_job):
    done, result = run_job(TRAINING, 1000, 14)
    (leak,) = (finding for finding in result.findings if finding.cause == "memory")
    assert (leak.rule, leak.bytes, leak.where.line) == ("memory-growth", 4 * MIB, 10)
    failure = result.out_of_memory
    assert (failure.where.line, failure.requested_bytes) == (13, 2**47)
    assert (failure.variables[0].name, failure.variables[0].bytes) == ("history", 14 * 4 * MIB)
    assert done.returncode == 1 and done.stdout.count("Out of memory") == 1


def test_running_out_long_after_the_answer_is_still_explained(run_job, tmp_path):
    job = """
        import os, time, torch
        model, kept = torch.nn.Linear(4, 4), [torch.ones(1024, 1024)]
        while not os.path.exists("run/report.html"):
            model(torch.ones(4))
        torch.empty(2**45)
    """
    done, _ = run_job(job)
    assert done.stdout.index("Look closer") < done.stdout.index("4.00 MiB  kept (list of 1)")
    assert "Out of memory" in (tmp_path / "run" / "report.html").read_text()


def test_a_bounded_history_is_no_leak_and_the_split_has_the_real_sizes(run_job):
    _, result = run_job(TRAINING, 3, 14)
    assert [finding for finding in result.findings if finding.cause == "memory"] == []
    weights = 4 * (65 * 1024 + 1025 * 512)
    uses, others = result.memory.uses_bytes, 3 * 4 * MIB + 128 * 64 * 4
    assert (uses["parameters"], uses["gradients"], uses["optimizer_state"]) == (weights, weights, 2 * weights + 16)
    assert sum(uses.values()) == result.memory.peak_bytes
    # At the peak Adam has two tensors of the largest weight's size in hand.
    assert (uses["temporaries"], uses["other"]) == pytest.approx((4 * MIB, others), rel=0.01)


def test_evaluation_with_autograd_on_is_recorded_and_leaks(run_job):
    job = """
        import torch
        model, total = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.Tanh()), 0
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(30):
            total = total + model(torch.ones(256, 512)).sum()
    """
    (leak,) = (finding for finding in run_job(job)[1].findings if finding.cause == "memory")
    assert (leak.bytes // MIB, leak.where.line) == (1, 6)


def test_a_leak_that_is_rarer_than_a_step():
    import torch

    model, kept = torch.nn.Linear(4, 4), []
    gc.collect()  # The tensors of earlier tests are counted too.
    with torchwhy.profile() as recorded:
        for step in range(20_000):
            model(torch.ones(4))
            kept += [torch.empty(128, MIB)] if step == 20 else []
    (leak,) = (finding for finding in recorded.explain().findings if finding.cause == "memory")
    assert "512 MiB" in leak.evidence and (leak.where, leak.confidence) == (None, "low")


def test_activations_equal_what_autograd_saves():
    import torch

    model = torch.nn.Sequential(*(layer for _ in range(4) for layer in (torch.nn.Linear(64, 64), torch.nn.Tanh())))
    optimizer, inputs = torch.optim.SGD(model.parameters(), lr=0.1), torch.ones(4096, 64)
    with torchwhy.profile() as recorded:
        for _ in range(12):
            optimizer.zero_grad()
            model(inputs).sum().backward()
            optimizer.step()
    memory = recorded.explain().memory
    # Each Tanh saves its output, of a MiB. The peak comes once the last of them has been used and freed.
    assert memory.peak_phase == "backward" and memory.uses_bytes["activations"] // MIB in (3, 4)


def test_a_model_that_runs_once_is_in_the_answer(run_job):
    _, result = run_job("import torch\ntorch.nn.Linear(64, 64)(torch.ones(64)).sum()\n")
    assert result.step_basis == "window"


GENERATING = """\
import sys, time, torch
torch.set_num_threads(1)
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = torch.nn.Embedding(50, 8), torch.nn.Linear(8, 50)
    def forward(self, tokens):
        return self.head(self.embed(tokens))
model, cached = Model(), sys.argv[1] == "cached"
with torch.inference_mode():
    for request in range(20):
        text = tokens = torch.ones(2, 9, dtype=torch.long)
        for _ in range(12):
            tokens = model(tokens if cached else text[:, -12:])[:, -1:].argmax(-1)
            text = torch.cat([text, tokens], 1)
"""


@pytest.mark.parametrize("mode", ["cached", "whole"])
def test_a_loop_of_ones_own_is_timed_unprofiled(run_job, mode):
    _, result = run_job(GENERATING, mode)
    generation = result.generation
    assert (generation.basis, generation.first_token_basis) == ("unprofiled", "unprofiled")
    assert (generation.batch, generation.prompt_tokens, generation.new_tokens) == (2, 9, 12)
    assert generation.prefill and generation.decode
    assert ("no-kv-cache" in [finding.rule for finding in result.findings]) == (mode == "whole")

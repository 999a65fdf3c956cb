"""Memory, generation and tuning, live on a CUDA device. `make test-gpu` runs these."""

import json
import re
import textwrap

import pytest
import torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")

MIB = 1 << 20
WEIGHTS = 4 * 2 * 2049 * 2048

TRAINING = """\
import collections, sys, torch
model = torch.nn.Sequential(torch.nn.Linear(2048, 2048), torch.nn.Tanh(), torch.nn.Linear(2048, 2048)).cuda()
optimizer = torch.optim.Adam(model.parameters())
inputs = torch.ones(512, 2048, device="cuda")
history = collections.deque(maxlen=int(sys.argv[1]))
torch.cuda.set_per_process_memory_fraction(2**32 / torch.cuda.get_device_properties(0).total_memory)
for step in range(int(sys.argv[2])):
    model(inputs).square().mean().backward()
    optimizer.step()
    history.append(torch.ones(1024, 1024, device="cuda"))
    optimizer.zero_grad()
print("peak", torch.cuda.max_memory_allocated())
"""
# Each tensor is too large for any block that the earlier ones left in the cache.
GROWING_SHAPES = """\
import sys, torch
torch.cuda.set_per_process_memory_fraction(int(sys.argv[1]) * 2**20 / torch.cuda.get_device_properties(0).total_memory)
model = torch.nn.Linear(4, 4).cuda()
for step in range(14):
    model(torch.ones(4, device="cuda"))
    torch.ones(256 + 4 * step, 2**18, device="cuda").sum()
print("retries", torch.cuda.memory_stats()["num_alloc_retries"])
"""
GENERATING = """\
import sys, torch, transformers
model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=4)).cuda().eval()
prompt = torch.randint(5000, (2, 64), device="cuda")
for _ in range(14):
    model.generate(prompt, min_new_tokens=12, max_new_tokens=12, pad_token_id=0, use_cache=sys.argv[1] == "cached")
"""


def printed(done, word):
    return int(re.search(rf"^{word} (\d+)$", done.stdout, re.MULTILINE)[1])


def about_memory(result):
    return {finding.rule: finding for finding in result.findings if finding.cause == "memory"}


def test_the_peak_is_the_allocators_and_its_uses_have_their_real_sizes(run_job):
    done, result = run_job(TRAINING, 3, 1500)
    memory, uses = result.memory, result.memory.uses_bytes
    assert memory.device == 0 and about_memory(result) == {}
    assert memory.peak_bytes == printed(done, "peak")
    assert (uses["parameters"], uses["gradients"], uses["optimizer_state"]) == (WEIGHTS, WEIGHTS, 2 * WEIGHTS)
    assert sum(uses.values()) == memory.peak_bytes


def test_a_leak_is_found_at_its_line_and_named_when_the_device_is_full(run_job):
    done, result = run_job(TRAINING, 5000, 5000)
    leak, failure = about_memory(result)["memory-growth"], result.out_of_memory
    assert (leak.bytes, leak.where.line) == (4 * MIB, 10)
    assert (failure.device, failure.variables[0].name) == (0, "history")
    assert failure.variables[0].bytes > 0.9 * failure.allocated_bytes > 3000 * MIB
    assert done.returncode == 1 and done.stdout.count("Out of memory") == 1


def test_shapes_that_keep_growing_fragment_the_cache(run_job):
    done, result = run_job(GROWING_SHAPES, 6000)
    assert printed(done, "retries") == 0
    assert about_memory(result)["memory-fragmentation"].where.line == 6
    assert "allocator-retries" not in about_memory(result)


def test_a_cache_that_must_be_emptied_is_a_retry(run_job):
    done, result = run_job(GROWING_SHAPES, 500)
    assert printed(done, "retries") > 0
    assert about_memory(result)["allocator-retries"].where.line == 6


@pytest.mark.parametrize("mode", ["cached", "whole"])
def test_generation_is_timed_unprofiled(run_job, mode):
    _, result = run_job(GENERATING, mode)
    generation = result.generation
    assert (generation.basis, generation.first_token_basis) == ("unprofiled", "unprofiled")
    assert (generation.batch, generation.prompt_tokens, generation.new_tokens) == (2, 64, 12)
    assert generation.prefill and generation.decode and result.device.events
    assert ("no-kv-cache" in [finding.rule for finding in result.findings]) == (mode == "whole")


@pytest.mark.alone
def test_tune_sets_lower_precision_apart(cli, tmp_path):
    job = """
        import torch
        model = torch.nn.Linear(4096, 4096).cuda()
        inputs = torch.randn(8192, 4096, device="cuda")
        with torch.inference_mode():
            while True:
                model(inputs)
    """
    (tmp_path / "job.py").write_text(textwrap.dedent(job))
    done = cli("tune", "--json", "--budget", 55, "job.py")
    result = json.loads(done.stdout)
    assert result["changes"] == []
    assert result["set_apart"] and {each["results"] for each in result["set_apart"]} == {"precision"}

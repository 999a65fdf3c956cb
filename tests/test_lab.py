"""The tutorial's commands, run once each, and what the labs then say and keep."""

import json
import os
import re
import shlex
import subprocess
import sys

import jsonschema
import pytest
import safetensors.torch
import torch
from msgspec.structs import replace
from support import GPU_FIXTURES, ROOT

import torchwhy
from torchwhy.api.reading import examine
from torchwhy.lab import observations
from torchwhy.lab.sweep import find_crossover
from torchwhy.lab.trial import Trial

GPU = torch.cuda.is_available()
TUTORIAL = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
COMMANDS = [
    shlex.split(line)[1:] for block in re.findall(r"```sh\n(.*?)```", TUTORIAL, re.S) for line in block.splitlines()
]
# The command itself, as on a machine too slow for whole recordings.
HURRIED = """
from torchwhy.cli.main import main
from torchwhy.lab import bench, sweep
bench.TRIAL_SECONDS, sweep.BUDGET_SECONDS = 0.4, 1.5
main()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tutorial")


@pytest.fixture(scope="module")
def tutorial(folder):
    """Runs the tutorial's command that has this word, with further arguments. Returns its output on one line."""

    def run(word, *more):
        (command,) = (command for command in COMMANDS if word in command[-1:] or [word] == command[:1] != ["lab"])
        start = ["-m", "torchwhy"] if word == "small" else ["-c", HURRIED]
        environment = {**os.environ, "COLUMNS": "100", "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
        done = subprocess.run(
            [sys.executable, *start, *command, *map(str, more)],
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) if "--json" in more else " ".join(done.stdout.split())

    return run


def points(answer):
    return {point["topic"]: point["text"] for point in answer["lab"]["points"]}


def test_every_command_of_the_tutorial_is_run_here():
    words = [command[-1] if command[0] == "lab" else command[0] for command in COMMANDS]
    tested = re.findall(r'tutorial\("(\w+)"', (ROOT / "tests" / "test_lab.py").read_text())
    assert sorted(words) == sorted(tested)


def test_the_list_of_labs(tutorial):
    listed = tutorial("lab")
    assert all(f"{name} " in listed for name in ("matmul-add", "linear", "mlp", "attention", "dataloader", "llm"))


@pytest.mark.alone
def test_a_small_product_is_overhead_and_keeps_its_files(tutorial, folder):
    text = tutorial("small")
    assert text.startswith("Question: ") and "Answer: Overhead-bound" in text
    assert "matmul_add > aten::matmul > aten::mm" in text and "Self CPU leaves out" in text
    assert "own work" not in text and "first 10 µs" in text
    kept = folder / "small" / "16_fp32_warm_eager"
    assert "aten::mm" in kept.with_suffix(".txt").read_text()
    assert "Overhead-bound" in kept.with_suffix(".html").read_text()
    assert any(
        event["name"] == "matmul_add" for event in json.loads(kept.with_suffix(".json").read_text())["traceEvents"]
    )
    assert torchwhy.explain(kept).verdict == "overhead"


@pytest.mark.alone
def test_a_large_product_is_compute_in_the_json_of_explain(tutorial):
    answer = tutorial("large", "--json", "--size", 4096 if GPU else 1024)
    jsonschema.validate(answer, json.loads((ROOT / "docs" / "explain.schema.json").read_text()))
    assert answer["verdict"] == "compute" and answer["lab"]["answer"].startswith("Compute-bound")


@pytest.mark.alone
def test_a_sweep_skips_what_it_has_no_time_for(tutorial, folder):
    answer = tutorial("sweep", "--json")
    sweep, trials = answer["lab"]["sweep"], answer["lab"]["trials"]
    assert sweep["sizes"] + sweep["skipped"] == [8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096]
    assert trials[0]["verdict"] == "overhead" or "size 8" in (answer["lab"]["warning"] or "")
    assert GPU or "4096" in points(answer)["Skipped"]
    assert ("crosses" in answer["lab"]["answer"]) == bool(sweep["crossover"])
    assert (folder / "sweep" / "lesson.html").read_text().count("<circle") == 3 * len(trials)


@pytest.mark.parametrize(
    ("verdicts", "crossover"),
    [("ooc", (16, 32)), ("ohc", (8, 32)), ("oco", None), ("ooo", None), ("ccc", None)],
)
def test_a_crossover_is_claimed_only_where_there_is_one(verdicts, crossover):
    words = {"o": "overhead", "c": "compute", "h": "host"}
    assert find_crossover([8, 16, 32], [words[letter] for letter in verdicts]) == crossover


def test_a_cold_start_and_what_compiling_changes(tutorial):
    answer = tutorial("cold", "--json")
    assert (answer["steps"][0]["number"], answer["steps"][0]["status"]) == (0, "cold")
    said = points(answer)
    assert "left out of the figures" in said["Cold start"] and "guards" in said["What it is worth"]
    assert GPU or said["What compiling changed"].startswith("Fused in the dispatcher only")


def test_a_linear_layer_has_no_addition(tutorial):
    text = tutorial("linear", "--no-compile")
    assert "Answer: No. There is no aten::add" in text and "compil" not in text
    assert re.search(r"Only metadata [^.]*aten::t\b", text) and "is the bound once it takes 25%" in text


def test_an_mlp_is_really_fused(tutorial):
    assert re.search(r"Compiling fused aten::(gelu|mul) and aten::(mul|gelu)", tutorial("mlp"))
    assert re.search(r"In B: Fused in the kernel: .*_fused_\w*gelu_mul", tutorial("diff"))


def test_attention_against_each_backend(tutorial):
    said = points(tutorial("attention", "--json", *["--size", 256] * (not GPU)))
    assert "It is not fused" in said["The math backend"] and "masked_fill" in said["By hand"]
    assert GPU or ("It is fused" in said["The flash backend"] and "efficient, cudnn" in said["Not available"])


@pytest.mark.alone
def test_a_starved_loop_and_its_fix(tutorial):
    answer = tutorial("loader", "--json", "--batch", 8)
    assert (answer["verdict"], answer["findings"][0]["rule"]) == ("input", "dataloader-wait")
    starved, fed = (trial["name"] for trial in answer["lab"]["trials"])
    assert starved == "no workers" and answer["findings"][0]["assumption"].startswith(fed)
    assert "next(batches)" in tutorial("explain")


def test_a_language_model_with_and_without_its_cache(tutorial, folder):
    # Written by hand, since importing transformers takes seconds. It makes up the weights that are missing.
    (model := folder / "model").mkdir()
    sizes = {"n_layer": 1, "n_head": 2, "n_embd": 16, "vocab_size": 50, "bos_token_id": 0, "eos_token_id": 0}
    (model / "config.json").write_text(json.dumps({"model_type": "gpt2", **sizes}))
    (model / "generation_config.json").write_text(json.dumps({"num_beams": 2, "max_time": 1e-9}))
    safetensors.torch.save_file({"wte.weight": torch.randn(50, 16)}, model / "model.safetensors")
    answer = tutorial("llm", "--json", "--model", model)
    assert answer["generation"]["new_tokens"] == 8 and "prefill" in answer["lab"]["answer"]
    assert "whole sequence again" in points(answer)["The cache"]
    assert "no-kv-cache" not in [finding["rule"] for finding in answer["findings"]]


def test_a_ratio_is_that_of_the_two_times_shown():
    path = GPU_FIXTURES / "overhead_matmul.json.gz"
    same = torchwhy.diff(path, path)
    sides = {"a": replace(same.a, step_ms=54.04), "b": replace(same.b, step_ms=27.24)}
    plain = replace(same, **sides, verdict="faster", ratio=0.504, ratio_range=(0.4, 0.625))
    assert observations.speed(plain, "before", "after").endswith("54.0 ms before: 1.99 times as fast (1.60 to 2.50).")
    text = observations.speed(replace(plain, ratio=2 / 3, ratio_range=(0.625, 0.8), drift=0.756), "before", "after")
    assert re.search(r"before: 1.99 times as fast\. .* 24% less time .* 1.50 times as fast \(1.25 to 1.60\)", text)


def test_the_points_of_a_gpu_run():
    path = GPU_FIXTURES / "overhead_matmul.json.gz"
    trial = Trial("eager", path, examine(path), {})
    (chain,), (kernels,) = observations.chain(trial), observations.kernels(trial)
    assert re.search(r"aten::matmul > aten::mm > cu\w*LaunchKernel\w* > \w+\. The last one runs on the GPU", chain.text)
    assert "2 GPU operations" in kernels.text and observations.regime(trial).startswith("Overhead-bound")


@pytest.mark.alone
@pytest.mark.skipif(not GPU, reason="needs CUDA")
def test_size_64_is_overhead_on_a_gpu(cli):
    answer = json.loads(cli("lab", "matmul-add", "--size", 64, "--dtype", "fp32", "--json").stdout)
    assert answer["verdict"] == "overhead" and answer["device"]["events"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["matmul"], "There is no lab"),
        (["attention", "--sweep"], "has no --sweep"),
        (["matmul-add", "--sweep", "--size", "8"], "leave out --size"),
        (["llm", "--model", "./missing"], "There is no folder"),
        (["linear", "-o", "."], "never overwrites"),
        (["matmul-add", "--size", "2000000000"], "Cannot run eager: RuntimeError"),
    ],
)
def test_bad_input_is_told_plainly(cli, tmp_path, arguments, message):
    (tmp_path / "lesson.html").write_text("mine")
    done = cli("lab", *arguments)
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr and "Traceback" not in done.stderr
    assert (tmp_path / "lesson.html").read_text() == "mine"

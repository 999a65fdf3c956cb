import json
import os
import pty
import runpy
import subprocess
import sys

import jsonschema
import polars as pl
import pytest
from builder import training_trace
from support import GPU_FIXTURES, ROOT

import torchwhy

SCHEMA = ROOT / "docs" / "explain.schema.json"
HOSTILE = "\x1b[2J\x1b]0;x\x07[bold]<img src=x onerror=alert(1)>\u202e\n"


@pytest.fixture
def trace(tmp_path):
    return training_trace().write(tmp_path)


def test_the_answer_comes_first_and_fits_a_screen(cli):
    lines = cli("explain", GPU_FIXTURES / "input_loader.json.gz", env={"COLUMNS": "80"}).stdout.splitlines()
    assert lines[0].startswith("Input-bound: the GPU waits for data")
    assert len(lines) <= 30 and max(map(len, lines)) <= 80


def test_json_follows_the_published_schema(cli, trace):
    answer = json.loads(cli("explain", trace, "--json").stdout)
    jsonschema.validate(answer, json.loads(SCHEMA.read_text()))
    assert answer == torchwhy.explain(trace).to_dict()
    fixed = {
        "format": 1,
        "verdict": "input",
        "step_ms": 1,
        "step_basis": "profiled",
        "profiled_step_ms": 1,
        "ranks": None,
    }
    assert {key: answer[key] for key in fixed} == pytest.approx(fixed)
    assert answer["device"] == {"events": 12, "busy_ms": 0.24}


def test_the_generated_docs_are_current():
    for name, text in runpy.run_path(str(ROOT / "scripts" / "write_docs.py"))["pages"]().items():
        assert (ROOT / "docs" / name).read_text(encoding="utf-8") == text, "run `make docs`"


@pytest.mark.parametrize("arguments", [["--help"], ["table", "--help"], ["run", "--help"], ["--version"]])
def test_help_imports_nothing_heavy(cli, arguments):
    done = cli(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rsplit("|", 1)[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "click" in imported
    assert not imported & {"polars", "torch", "numpy"}


def test_wrong_usage_is_status_2(cli, trace):
    for arguments in (["explain"], ["table", trace, "--by", "colour"], ["explain", trace, "--device", "5"]):
        done = cli(*arguments)
        assert done.returncode == 2 and "Traceback" not in done.stderr


def test_text_from_a_trace_stays_text(cli, tmp_path):
    built = training_trace().label(HOSTILE, 600, 900)
    built.header["deviceProperties"][0]["name"] = HOSTILE.replace("]", "").replace("[", "")
    path = built.write(tmp_path)
    for arguments in (
        ["explain"],
        ["explain", "--json"],
        ["table"],
        *(["table", "--format", f] for f in ("csv", "collapsed")),
    ):
        out = cli(*arguments, path, *["--sort", "self_cpu"] * (len(arguments) == 3)).stdout
        assert "[bold]" in out and not set(out) & set("\x1b\x07\u202e")
    assert "<img" not in torchwhy.explain(path)._repr_html_()


@pytest.mark.parametrize(("no_color", "colored"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_told_not_to(trace, no_color, colored):
    ours, theirs = pty.openpty()
    env = {**os.environ, "NO_COLOR": no_color, "TERM": "xterm"}
    subprocess.run([sys.executable, "-m", "torchwhy", "explain", trace], stdout=theirs, env=env, check=True)
    assert (b"\x1b[" in os.read(ours, 4096)) == colored


def test_an_ascii_terminal_and_a_closed_pipe(cli, trace):
    assert "###" in cli("explain", trace, env={"PYTHONIOENCODING": "ascii"}).stdout
    read_end, write_end = os.pipe()
    os.close(read_end)
    done = subprocess.run([sys.executable, "-m", "torchwhy", "table", trace], stdout=write_end, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (0, b"")


def test_load_gives_linked_polars_frames():
    trace = torchwhy.load(GPU_FIXTURES / "compute_training.json.gz")
    assert all(
        isinstance(f, pl.DataFrame) and f.height
        for f in (trace.host, trace.frames, trace.device, trace.memory, trace.steps)
    )
    gelu = trace.device.filter(pl.col("name").str.contains("GeluBackward")).drop_nulls("operator").row(0, named=True)
    operator = trace.host.row(gelu["operator"], named=True)
    assert (operator["name"], trace.host["name"][gelu["launch"]]) == ("aten::gelu_backward", "cudaLaunchKernel")
    assert trace.host.row(operator["forward"], named=True)["name"] == "aten::gelu"
    assert operator["inputs"] == "float[4096, 4096], float[4096, 4096]"


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
def test_a_full_disk_is_an_error_and_not_a_failed_gate(tmp_path):
    command = [sys.executable, "-m", "torchwhy", "explain", training_trace().write(tmp_path)]
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)

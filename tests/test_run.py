"""From a live job to its explanation. How the recorder treats the job is tested in tests/record."""

import gzip
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap

import pytest
from support import ROOT, codes, rows

import torchwhy
from torchwhy import TorchwhyError

pytestmark = pytest.mark.alone

SLEEPY = """\
import sys, time, torch
from torch import nn

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attn = nn.Linear(64, 64)
    def forward(self, x):
        return self.attn(x).relu()

def log():
    time.sleep(0.03)

torch.set_num_threads(1)
model = nn.ModuleDict({"layers": nn.Sequential(Block(), Block())})
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = model
    def forward(self, x):
        return self.encoder["layers"](x)
net = Net()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(int(sys.argv[1])):
    net(torch.randn(8, 64)).sum().backward()
    log()
    optimizer.step()
print("done", sys.argv[2:])
"""


def script(folder, text, name="train.py"):
    (folder / name).write_text(textwrap.dedent(text))
    return name


def python(folder, text):
    done = subprocess.run([sys.executable, script(folder, text)], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def sleepy(tmp_path_factory):
    """A finished run whose script is gone, as on another machine."""
    home = tmp_path_factory.mktemp("sleepy")
    command = [sys.executable, "-m", "torchwhy", "run", script(home, SLEEPY), "150", "--stop", "-o", "x"]
    done = subprocess.run(command, cwd=home, capture_output=True, text=True)
    (home / "train.py").unlink()
    (folder,) = (home / "torchwhy-runs").iterdir()
    return done, folder


def test_run_prints_the_verdict_and_passes_the_arguments_on(sleepy):
    done, folder = sleepy
    assert done.returncode == 0
    assert "Host-bound" in done.stdout and "done ['--stop', '-o', 'x']" in done.stdout
    assert "baseline" in done.stderr
    assert "aten::addmm" in (folder / "operators.txt").read_text()


def test_the_step_is_the_unprofiled_one_and_the_ledger_fits_it(sleepy):
    rank = json.loads((sleepy[1] / "run.json").read_text())["ranks"][0]
    result = torchwhy.explain(sleepy[1])
    assert (result.step_basis, result.step_source) == ("unprofiled", "recorded")
    assert result.step_ms == pytest.approx(rank["baseline_total_ns"] / len(rank["baseline_ns"]) / 1e6)
    assert sum(result.ledger_ms.values()) == pytest.approx(result.step_ms)
    assert sum(result.phases_ms.values()) == pytest.approx(result.step_ms)
    assert "profiler" not in result.ledger_ms
    assert torchwhy.explain(sleepy[1], steps=result.steps[1].number).step_basis == "profiled"


def test_time_gets_its_line_its_module_and_its_shapes(sleepy):
    trace = torchwhy.load(sleepy[1])
    steps, operators = trace.steps.height, rows(torchwhy.table(trace))
    lines = rows(torchwhy.table(trace, by="line"))
    assert next(iter(lines)) == "train.py:12  time.sleep(0.03)"
    both_ways = operators["aten::linear"][2] + operators["AddmmBackward0"][2]
    assert lines["train.py:9  return self.attn(x).relu()"][2] >= both_ways
    modules = rows(torchwhy.table(trace, by="module"))
    assert modules["encoder.layers.1.attn"][0] == steps
    assert modules["encoder.layers.0.attn"][2] + modules["encoder.layers.1.attn"][2] >= both_ways
    assert rows(torchwhy.table(trace, by="function"))["train.py(11): log"][0] == steps
    assert rows(torchwhy.table(trace, by="shape"))["aten::relu float[8, 64]"][0] == 2 * steps
    assert trace.memory.height


def test_a_damaged_or_newer_run_folder(sleepy, tmp_path):
    folder = shutil.copytree(sleepy[1], tmp_path / "copy")
    next(folder.glob("*.log.json")).write_text("{")
    assert "no-detail" in codes(torchwhy.explain(folder))
    manifest = json.loads((folder / "run.json").read_text())
    manifest["ranks"][0]["windows"][0]["trace"] = "../elsewhere.json"
    for text, words in ((json.dumps(manifest), "damaged"), ("{", "damaged"), ('{"format": 2}', "format 2.*Upgrade")):
        (folder / "run.json").write_text(text)
        with pytest.raises(TorchwhyError, match=words):
            torchwhy.load(folder)


def test_the_traces_of_a_run_are_ordinary_chrome_traces(sleepy):
    for path in sleepy[1].glob("*.json.gz"):
        assert json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
        assert torchwhy.explain(path).step_source == "marked"


def test_a_stored_run_of_format_1_opens_whole():
    trace = torchwhy.load(ROOT / "tests" / "fixtures" / "runs" / "format-1")
    result = torchwhy.explain(trace)
    assert (result.verdict, result.step_basis, result.subject.name) == ("input", "unprofiled", "NVIDIA H100 80GB HBM3")
    assert (result.findings[0].rule, result.findings[0].where.source) == (
        "dataloader-wait",
        "for images, labels in loader:",
    )
    assert rows(torchwhy.table(trace, by="module"))["Sequential"][0] == 3
    assert trace.memory.height and torchwhy.efficiency(trace).frame.height


def test_a_run_never_overwrites_another(sleepy, cli, tmp_path):
    before = (sleepy[1] / "run.json").read_bytes()
    done = cli("run", "-o", sleepy[1], script(tmp_path, "print('ran')"))
    assert (done.returncode, done.stdout, (sleepy[1] / "run.json").read_bytes()) == (2, "", before)


def test_the_example_is_input_bound(cli):
    assert "Input-bound" in cli("run", "--stop", ROOT / "examples" / "train.py").stdout


def test_a_module_a_command_and_the_jobs_status(cli, tmp_path):
    script(
        tmp_path, "import os, sys; print(sys.argv[1:]); os.kill(os.getpid(), 15) if sys.argv[1] == 'die' else exit(7)"
    )
    as_module, as_command = cli("run", "-m", "train", "-m"), cli("run", "--", sys.executable, "train.py", "die")
    assert (as_module.returncode, as_module.stdout) == (7, "['-m']\n")
    assert "imported torch" in as_module.stderr
    assert as_command.returncode == -signal.SIGTERM
    assert cli("run", "missing.py").returncode == cli("run", "--active", "0", "train.py").returncode == 2


def test_explicit_cycles_are_analysed_together(cli, tmp_path):
    plan = ["--skip", 2, "--wait", 3, "--warmup", 1, "--active", 2, "--repeat", 2]
    assert cli("run", "-o", "out", "--stop", *plan, script(tmp_path, SLEEPY), 100).returncode == 0
    assert [step.number for step in torchwhy.explain(tmp_path / "out").steps] == [6, 7, 12, 13]


def test_a_job_with_its_own_profiler_has_that_trace_explained(cli, tmp_path):
    job = """
        import time, torch
        with torch.profiler.profile() as p:
            torch.ones(3); time.sleep(0.2); torch.zeros(3)
        p.export_chrome_trace("own.json")
    """
    done = cli("run", script(tmp_path, job))
    assert "Host-bound" in done.stdout and "profiler of its own" in done.stdout


def test_a_block_with_steps_and_labels(tmp_path):
    job = """
        import time, torch, torchwhy
        x = torch.randn(16, 16)
        with torchwhy.profile("kept") as p:
            for _ in range(8):
                with torchwhy.label("retrieve"):
                    time.sleep(0.03)
                with torchwhy.label("rank"):
                    x @ x
                p.step()
        print(p)
        assert p.explain().regions[0].name == "retrieve" and "<table>" in p._repr_html_()
    """
    assert python(tmp_path, job).startswith("Host-bound")
    assert torchwhy.explain(tmp_path / "kept").step_source == "recorded"


def test_a_label_breaks_no_graph(tmp_path):
    job = """
        import torch, torchwhy
        def work(x):
            with torchwhy.label("inner"):
                return x + 1
        print(torch.compile(work, backend="eager", fullgraph=True)(torch.ones(1)))
    """
    assert python(tmp_path, job) == "tensor([2.])\n"


def test_the_handler_explains_each_cycle_and_logs_it(tmp_path):
    job = """
        import time, torch, torchwhy
        from torch.profiler import profile, schedule
        from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
        handler = torchwhy.handler("traces", tensorboard="board")
        with profile(schedule=schedule(wait=1, warmup=1, active=2, repeat=2), on_trace_ready=handler) as p:
            for _ in range(9):
                torch.ones(3); time.sleep(0.02); p.step()
        logged = EventAccumulator("board").Reload().Scalars("torchwhy/host_ms")
        assert [round(s.value, 2) for s in logged] == [round(r.ledger_ms["host"], 2) for r in handler.results]
    """
    assert python(tmp_path, job).count("Host-bound") == 2
    assert [step.number for step in torchwhy.explain(tmp_path / "traces").steps] == [2, 3, 6, 7]


def test_the_cell_magic(tmp_path):
    job = """
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_cell("%load_ext torchwhy\\nimport time, torch").raise_error()
        shown = shell.run_cell("%%torchwhy\\ny = torch.ones(3) + 1\\ntime.sleep(0.2)").result
        assert shell.user_ns["y"].sum() == 6
        assert "time.sleep(0.2)" in shown.table(by="line").columns["name"][0]
    """
    assert "Host-bound" in python(tmp_path, job)


def test_the_examples_in_the_library_docs_run(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "library.md").read_text(encoding="utf-8"), re.DOTALL)
    assert "encode" in python(tmp_path, "\n".join(blocks))


def test_a_tight_python_loop_is_named_and_leaves_the_other_lines(cli, tmp_path):
    job = SLEEPY.replace("    time.sleep(0.03)", "    for i in range(300_000):\n        total = i * i")
    assert cli("run", "-o", "out", "--stop", script(tmp_path, job), 1000).returncode == 0
    assert torchwhy.explain(tmp_path / "out").findings[0].where.line in (12, 13)
    assert "train.py:9  return self.attn(x).relu()" in rows(torchwhy.table(tmp_path / "out", by="line"))


@pytest.mark.skipif(not os.path.exists("/proc/thread-self/schedstat"), reason="needs Linux's scheduler statistics")
def test_a_job_that_shares_its_core_is_told_so(cli, tmp_path):
    (tmp_path / "job.py").write_text(
        "import os, subprocess, sys, torch\n"
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]), torch.set_num_threads(1)\n"
        "subprocess.Popen(['sh', '-c', f'while kill -0 {os.getpid()}; do :; done'])\n"
        "model = torch.nn.Linear(512, 512)\n"
        "while True: model(torch.ones(512, 512))\n"
    )
    assert "waited for a free core" in cli("run", "--stop", "job.py").stdout


def test_an_option_after_the_script_gets_a_hint_if_the_job_rejects_it(cli, tmp_path):
    (tmp_path / "job.py").write_text("import argparse; argparse.ArgumentParser().parse_args()")
    done = cli("run", "job.py", "--stop")
    assert done.returncode == 2 and "put it before job.py" in done.stderr

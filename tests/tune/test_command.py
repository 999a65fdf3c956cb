"""`torchwhy tune` on real jobs, in real processes."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

# A hand-written update saves each run the seconds that importing an optimizer takes.
TRAINING = """\
import argparse, os, time
import torch
from torch.utils.data import DataLoader

class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 10**5
    def __getitem__(self, index):
        time.sleep(0.01)
        return torch.full((4,), index / 1e5)

parser = argparse.ArgumentParser()
parser.add_argument("--checkpoint")
checkpoint = parser.parse_args().checkpoint
assert open(checkpoint, "rb").read() == b"mine", "resumed from another run"
model = torch.nn.Linear(4, 1)
loader = DataLoader(Rows(), batch_size=2, shuffle=True)
for step, rows in enumerate(loader):
    model(rows).square().mean().backward()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter -= 0.01 * parameter.grad
    model.zero_grad()
    if step % 5 == 0:
        torch.save(model.state_dict(), checkpoint)
"""
LEAVES_A_DAEMON = """\
import os, subprocess, torch
subprocess.run(["sh", "-c", "sleep 300 &"], start_new_session=True, env={"PATH": os.environ["PATH"]})
model = torch.nn.Linear(4, 4)
while True:
    model(torch.ones(4))
"""


def processes_in(folder):
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        try:
            found += [path.name] if os.readlink(path / "cwd") == str(folder) else []
        except OSError:
            continue
    return found


def start(tmp_path, *arguments):
    (tmp_path / "tmp").mkdir()
    return subprocess.Popen(
        [sys.executable, "-m", "torchwhy", "tune", "-o", "out", *arguments],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(tmp_path / "tmp")},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.mark.alone
def test_a_slow_loader_is_mended_and_an_interrupted_search_keeps_its_trials(tmp_path):
    (tmp_path / "train.py").write_text(TRAINING)
    (tmp_path / "last.pt").write_bytes(b"mine")
    with start(tmp_path, "--json", "--budget", "70", "--price", "3.6", "train.py", "--checkpoint", "last.pt") as tune:
        said = []
        for line in tune.stderr:
            said.append(line)
            if "kept:" in line:
                tune.send_signal(signal.SIGTERM)
        result = json.loads(tune.stdout.read())
    assert tune.returncode == 130
    assert "will run `" in said[0] and "NOT guarded" in "".join(said[:4])
    assert (tmp_path / "last.pt").read_bytes() == b"mine"
    assert (tmp_path / "train.py").read_text() == TRAINING
    assert sorted(os.listdir(tmp_path)) == ["last.pt", "out", "tmp", "train.py"]
    assert not os.listdir(tmp_path / "tmp") and not processes_in(tmp_path)

    (change,) = result["changes"]
    assert (change["name"], change["finding"], change["results"]) == ("workers", "dataloader-wait", "same")
    assert change["edits"][0]["after"].endswith(f"shuffle=True, num_workers={change['value']})")
    assert [bool(trial["settings"]) for trial in result["trials"][:4]] == [False, True, False, True]
    assert result["interrupted"] and result["confirming_runs"] == 0
    assert result["money"]["savings"][0] == pytest.approx(result["baseline_ms"] - result["tuned_ms"])
    assert json.loads((tmp_path / "out/tune.json").read_text()) == result
    assert "<circle" in (tmp_path / "out/report.html").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_nothing_outlives_the_command_even_if_it_is_killed(tmp_path):
    (tmp_path / "job.py").write_text(LEAVES_A_DAEMON)

    def wait_until(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    with start(tmp_path, "job.py") as tune:
        wait_until(lambda: list(tmp_path.glob("tmp/*/*/recording/*/*/state.json")) and len(processes_in(tmp_path)) > 3)
        tune.kill()
    wait_until(lambda: not processes_in(tmp_path))
    assert not os.listdir(tmp_path / "tmp")


@pytest.mark.parametrize(
    ("source", "arguments", "message"),
    [
        ("raise ValueError('no data')", [], "crashed with no change made: ValueError: no data."),
        ("print('hello')", [], "never imported torch"),
        ("while True: pass", ["--budget", "0.3"], "made no steps within 0.3 s"),
        ("", ["--budget", "nan"], "--budget must be a number above 0"),
        ("", ["--max-memory", "lots"], "a size such as 8GB"),
        ("", ["--knob", "width"], "NAME=A,B,C"),
        ("", ["--knob", "lr=0.1,0.2"], "Speed alone cannot choose lr"),
        ("", ["--knob", "lr=0.1,0.2", "--metric", "thing"], "Say which way"),
    ],
)
def test_what_cannot_be_tuned_gets_a_clear_message(cli, tmp_path, source, arguments, message):
    (tmp_path / "job.py").write_text(source)
    done = cli("tune", *arguments, "job.py")
    assert done.returncode == 2 and not done.stdout
    assert message in done.stderr.splitlines()[-1]

"""A guarded job must see what a plain one sees, and leave the user's files as they were."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
import torch

from torchwhy.tune import landlock
from torchwhy.tune.runner import scratch_runner

JOBS = Path(__file__).parent / "jobs"
NAMES = """train.log children.log x.gz x.zip x.tar last.pt model.safetensors traced.pt array.npy array.bin mapped.bin
tokenizer.json log.parquet sub/one.txt sub/deep/two.txt old/x target.txt"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    for name in [*NAMES.split(), *(f"{letter}.txt" for letter in "abcdefghijklmnopqr")]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"my {name}")
    (folder / "link.txt").symlink_to("target.txt")
    (folder / "linked_folder").symlink_to("sub")
    torch.save(torch.ones(2), folder / "previous.pt")
    with closing(sqlite3.connect(folder / "data.db")) as database:
        database.executescript("create table runs (id); insert into runs values (1);")
    monkeypatch.chdir(folder)
    return folder


def state(folder):
    found = {path: path.lstat() for path in folder.rglob("*")}
    return {path: (s.st_mode, s.st_ctime_ns, path.is_file() and path.read_bytes()) for path, s in found.items()}


def guarded(runner, *command):
    ending, _ = runner.measure([*map(str, command)], {}, "none", 1, 120, 0)
    return ending


@pytest.mark.parametrize(("job", "runs"), [("python_writes", 2), ("random_writes", 1), ("library_writes", 1)])
def test_a_job_sees_its_own_writes_and_no_one_else_does(project, tmp_path, job, runs):
    command, before = [sys.executable, "-W", "ignore", JOBS / f"{job}.py"], state(project)
    copy = shutil.copytree(project, tmp_path / "copy", symlinks=True)
    with subprocess.Popen(command, cwd=copy, stdout=subprocess.PIPE, text=True) as plain, scratch_runner() as runner:
        endings = [guarded(runner, *command) for _ in range(runs)]
        expected = plain.communicate()[0]
    assert plain.returncode == 0
    for ending in endings:
        assert ending.output.splitlines() == expected.splitlines()
    assert state(project) == before


@pytest.mark.skipif(not landlock.is_available(), reason="needs Landlock")
def test_the_kernel_refuses_what_cannot_be_redirected(project):
    before = state(project)
    with scratch_runner() as runner:
        ending = guarded(runner, "sh", "-c", "echo x >> train.log; echo x > last.pt; mv a.txt b.txt; rm -r sub")
    assert ending.status == "crashed" and "Permission denied" in ending.detail
    assert state(project) == before


def test_files_in_the_temporary_folder_are_seen_and_guarded(project, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(project))
    job = "import os, shutil, tempfile; os.chdir(tempfile.gettempdir()); shutil.rmtree('sub'); os.mkdir('sub')"
    before = state(project)
    with scratch_runner() as runner:
        ending = guarded(runner, sys.executable, "-c", f"{job}; print(os.listdir('sub'), open('a.txt').read())")
    assert ending.output == "[] my a.txt\n"
    assert state(project) == before


def test_a_tracker_that_the_code_switches_on_stays_off(project):
    (project / "wandb.py").write_text("def init(project=None, mode=None): print(mode)")
    (project / "mlflow.py").write_text("def set_tracking_uri(uri): print(uri)")
    job = "import mlflow, wandb; wandb.init('x', mode='online'); mlflow.set_tracking_uri('file:mlruns')"
    with scratch_runner() as runner:
        mode, uri = guarded(runner, sys.executable, "-c", job).output.split()
    assert mode == "disabled" and uri.startswith("sqlite:")


def test_trackers_are_switched_off(project, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "online")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "file:mlruns")
    with scratch_runner() as runner:
        mode, uri = guarded(runner, "sh", "-c", "echo $WANDB_MODE $MLFLOW_TRACKING_URI").output.split()
    assert mode == "disabled"
    assert uri.startswith("sqlite:") and not os.path.exists(os.path.dirname(uri.removeprefix("sqlite:///")))

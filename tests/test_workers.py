"""The ranks are read by other processes: a real Dask cluster on loopback, or local ones."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from ranks import play, write

COMMAND = [sys.executable, "-m", "torchwhy", "explain", "--json"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write(play(24, 120, lambda rank, step: 2000 * (rank == 5)), tmp_path_factory.mktemp("job"))


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found


def test_a_cluster_gives_the_local_answer_also_when_a_worker_is_killed(folder):
    from distributed import Client, LocalCluster

    local = json.loads(subprocess.run([*COMMAND, folder], capture_output=True, check=True).stdout)
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        pids = client.run(os.getpid)
        remote = [*COMMAND, folder, "--cluster", cluster.scheduler_address]
        disturbed = subprocess.Popen(remote, stdout=subprocess.PIPE)
        busy = until(lambda: next((worker for worker, tasks in client.processing().items() if tasks), None))
        os.kill(pids[busy], signal.SIGKILL)
        assert json.loads(disturbed.communicate(timeout=120)[0]) == local
        assert json.loads(subprocess.run(remote, capture_output=True, check=True).stdout) == local
    assert local["ranks"]["straggler"] == 5


@pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs local workers")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_command(folder, ending):
    command = subprocess.Popen([*COMMAND, folder], stderr=subprocess.PIPE, start_new_session=True)
    workers = until(lambda: Path(f"/proc/{command.pid}/task/{command.pid}/children").read_text().split())
    (os.killpg if ending == signal.SIGINT else os.kill)(command.pid, ending)
    # The workers share the pipe, so it closes only once they are all gone.
    assert b"Traceback" not in command.communicate(timeout=60)[1] and workers
    assert command.returncode == (130 if ending == signal.SIGINT else -ending)


def test_a_terminal_gets_a_progress_bar_and_a_clean_line_after_it(folder):
    ours, theirs = pty.openpty()
    impatient = "from torchwhy.cli import main, progress_bar; progress_bar.PATIENCE_SECONDS = 0; main.main()"
    command = [sys.executable, "-c", impatient, "table", folder]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, env={**os.environ, "TERM": "xterm"}, check=True)
    shown = os.read(ours, 1 << 16).decode()
    assert "Reading 24 ranks" in shown and "\r\x1b[Ktorchwhy:" in shown

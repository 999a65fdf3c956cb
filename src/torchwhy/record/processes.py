"""Ends a job with all that it started."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

_GRACE_SECONDS = 5.0


def end_job(job: subprocess.Popen[bytes], marker: str, launchers: set[int]) -> None:
    """Terminate the job and its descendants, and kill those that will not go.

    `marker` is a text that is in the environment of this job alone. `launchers`, such as torchrun, have
    nothing to save and would print a traceback, so they are killed at once.
    """
    family = {job.pid} | _family(job.pid, marker)
    # Frozen first, so that no process sees another die and reports it as an error.
    _send(family, "SIGSTOP")
    _send(family, "SIGTERM")
    _send(family & launchers, "SIGKILL")
    _send(family, "SIGCONT")
    deadline = time.monotonic() + _GRACE_SECONDS
    while time.monotonic() < deadline and (job.poll() is None or family & _parents().keys()):
        time.sleep(0.05)
    _send((family & _parents().keys()) | _family(job.pid, marker), "SIGKILL")
    job.kill()
    job.wait()


def kill_descendants(marker: str) -> None:
    """Kill all that this process has started, at once: a trial has nothing to save."""
    deadline = time.monotonic() + _GRACE_SECONDS
    while (family := _family(os.getpid(), marker) - {os.getpid()}) and time.monotonic() < deadline:
        _send(family, "SIGKILL")
        time.sleep(0.01)


def _send(pids: set[int], name: str) -> None:
    if hasattr(signal, name):
        for pid in pids:
            with contextlib.suppress(OSError):
                os.kill(pid, getattr(signal, name))


def _family(root: int, marker: str) -> set[int]:
    parents = _parents()
    family = {root} & parents.keys()
    for pid in parents:  # Descendants whose parent has gone are known only by their environment.
        with contextlib.suppress(OSError):
            if os.fsencode(marker) in Path(f"/proc/{pid}/environ").read_bytes():
                family.add(pid)
    while children := {pid for pid, parent in parents.items() if parent in family} - family:
        family |= children
    return family


def _parents() -> dict[int, int]:
    """The parent of every live process."""
    rows = []
    if os.path.exists("/proc/self/stat"):
        for path in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError, ValueError):
                state, parent = (path / "stat").read_bytes().rpartition(b")")[2].decode().split()[:2]
                rows.append([path.name, parent, state])
    elif os.name == "posix":
        with subprocess.Popen(["ps", "-A", "-o", "pid=,ppid=,stat="], stdout=subprocess.PIPE, text=True) as ps:
            rows = [row for row in map(str.split, ps.communicate()[0].splitlines()) if row[0] != str(ps.pid)]
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}

"""Passes signals on to the job, and ends it with all that it started."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

_RELAYED = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT")
_GRACE_SECONDS = 5.0


@contextlib.contextmanager
def relaying_signals(job: subprocess.Popen[bytes]) -> Iterator[None]:
    """The job shares our process group, so it can read the terminal, and gets Ctrl-C from there."""

    def relay(number: int, _: object) -> None:
        if job.poll() is not None:
            if number == signal.SIGINT:
                raise KeyboardInterrupt
        elif signal.Signals(number).name not in _FROM_THE_KEYBOARD or not _in_foreground():
            job.send_signal(number)

    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in _RELAYED if hasattr(signal, name) and on_main_thread]
    previous = {number: signal.signal(number, relay) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _in_foreground() -> bool:
    if os.name == "nt":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def end_job(job: subprocess.Popen[bytes], marker: str) -> None:
    """Terminate the job and its descendants, and kill those that will not go.

    `marker` is a text that is in the environment of this job alone.
    """
    family = {job.pid} | _family(job.pid, marker)
    # Frozen first, so that no process sees another die and reports it as an error.
    for name in ("SIGSTOP", "SIGTERM", "SIGCONT"):
        _send(family, name)
    deadline = time.monotonic() + _GRACE_SECONDS
    while time.monotonic() < deadline and (job.poll() is None or family & _parents().keys()):
        time.sleep(0.05)
    _send((family & _parents().keys()) | _family(job.pid, marker), "SIGKILL")
    job.kill()
    job.wait()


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
        listing = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,stat="], capture_output=True, text=True)
        rows = [line.split() for line in listing.stdout.splitlines()]
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}

"""The cores that the job may use, and how its threads and workers fare on them."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path


def allowed_cores() -> set[int]:
    """Those of any thread, since OMP_PROC_BIND ties each to one."""
    if not hasattr(os, "sched_getaffinity"):
        return set(range(os.cpu_count() or 1))
    cores = os.sched_getaffinity(0)
    for thread in Path("/proc/self/task").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            cores |= os.sched_getaffinity(int(thread.name))
    return cores


def core_count() -> int:
    """In a container, this can be far fewer than the machine has."""
    cores = len(allowed_cores())
    with contextlib.suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, max(1, round(int(quota) / int(period))))
    return cores


def core_wait_ns() -> int:
    """How long the calling thread has been ready to run while other work had the cores."""
    return _scheduled_ns("thread-self")[1]


def core_demand_ns(pid: int) -> int:
    """How long a process's threads have run or been ready to, and the programs that it called have run."""
    try:
        threads = os.listdir(f"/proc/{pid}/task")
        child_ticks = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[13:15]
    except OSError:
        return 0
    own = sum(sum(_scheduled_ns(f"{pid}/task/{thread}")) for thread in threads)
    return own and own + sum(map(int, child_ticks)) * 10**9 // os.sysconf("SC_CLK_TCK")


def _scheduled_ns(thread: str) -> tuple[int, int]:
    """Running, and waiting for a core. Always 0 where the system does not tell."""
    try:
        file = os.open(f"/proc/{thread}/schedstat", os.O_RDONLY)
        try:
            running, waiting, *_ = os.read(file, 100).split()
            return int(running), int(waiting)
        finally:
            os.close(file)
    except (OSError, ValueError):
        return 0, 0

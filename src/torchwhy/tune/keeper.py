"""The parent of one run of the job. It kills all that the job has started, even if torchwhy itself is killed.

It reads one line of JSON and starts the job. When the job ends, it prints the job's status. When its input is
closed, it ends the job.
"""

import contextlib
import ctypes
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from torchwhy.record.processes import kill_descendants
from torchwhy.tune import landlock

_ADOPT_ORPHANS = 36
_POLL_SECONDS = 0.05
_REAP_SECONDS = 30


def main() -> None:
    order, parent = json.loads(sys.stdin.readline()), os.getppid()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_ADOPT_ORPHANS, *map(ctypes.c_ulong, (1, 0, 0, 0)))

    def confine() -> None:
        with contextlib.suppress(OSError):  # If memory runs out, the trial goes, and not the user's other work.
            Path("/proc/self/oom_score_adj").write_text("1000")
        if landlock.is_available():
            landlock.confine_writes([order["scratch"], "/dev", "/proc"])

    try:
        job = subprocess.Popen(
            order["command"],
            env=order["environment"],
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            preexec_fn=confine,
            process_group=0,  # A job that signals its whole group must not hit its keeper.
        )
        while job.poll() is None and not select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
            pass
        if job.returncode is not None:
            print(job.returncode, flush=True)
    finally:
        kill_descendants(order["marker"])
        deadline = time.monotonic() + _REAP_SECONDS
        with contextlib.suppress(ChildProcessError):  # Until it is reaped, a process can hold on to a GPU's memory.
            while time.monotonic() < deadline:
                if not os.waitpid(-1, os.WNOHANG)[0]:
                    time.sleep(0.005)
        if os.getppid() != parent:
            remove_scratch(order["scratch"], order["shortcut"])


def remove_scratch(scratch: str, shortcut: str) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    with contextlib.suppress(OSError):
        os.unlink(shortcut)


if __name__ == "__main__":
    main()

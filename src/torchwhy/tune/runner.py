"""Runs the job once, guarded, in a fresh process: to time it, or to profile it."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from pathlib import Path

import msgspec

from torchwhy.record.folder import all_complete, assemble, read_states
from torchwhy.record.launch import inject, program_name
from torchwhy.record.plan import Plan
from torchwhy.results.tuning import Status
from torchwhy.tune.keeper import remove_scratch
from torchwhy.tune.machine import Load, free_memory_share
from torchwhy.tune.run_report import Report
from torchwhy.tune.safety import guarded_environment

_POLL_SECONDS = 0.05
_EXIT_SECONDS = 10  # for a job whose steps are over
# A loader's workers talk through a socket under TMPDIR, and hang if its path is over 103 bytes.
_MAX_SCRATCH_LENGTH = 55
_OUTPUT_BYTES = 1 << 20
_LEAST_FREE_SHARE = 0.03  # of memory: a trial is stopped before the machine starts to swap or to kill
_OUT_OF_MEMORY = re.compile(r"MemoryError|out of memory|can't allocate memory|_ALLOC_FAILED|bad_alloc|SIGKILL")
_EXCEPTION = re.compile(r"^(?:\[rank\d+\]: )?((?:[\w.]+\.)?\w*(?:Error|Exception|Failed|Unsupported)\b.*)$", re.M)


class Ending(msgspec.Struct, frozen=True):
    """How a run ended. `hung` only means that its time was up."""

    status: Status
    detail: str | None
    seconds: float
    output: str
    crowded: bool = False


class Runner:
    def __init__(self, scratch: Path, shortcut: Path) -> None:
        """`shortcut` leads to `scratch` by a short path."""
        self._scratch = scratch
        self._shortcut = shortcut
        self._numbers = count(1)
        (scratch / "cache").mkdir()

    def measure(
        self,
        command: list[str],
        changes: Mapping[str, object],
        source: str,
        seconds: float,
        limit_s: float,
        whole_s: float,
    ) -> tuple[Ending, Report | None]:
        """Time `seconds` of steps of this source. Then stop the job, once it has run for `whole_s` in all."""
        with self._folder() as folder:
            path = folder / "report.json"
            trial = {"changes": changes, "seconds": seconds, "source": source, "report": str(path)}
            environment = self._environment(folder, None, trial) | ({"PYTHONUNBUFFERED": "1"} if whole_s else {})

            def read() -> Report | None:
                return msgspec.json.decode(path.read_bytes(), type=Report) if path.exists() else None

            def is_done(elapsed: float) -> bool:
                report = read() if elapsed >= whole_s else None
                # One that is written at exit says nothing of how the job ends.
                return report is not None and (not report.ended or time.time() - path.stat().st_mtime > _EXIT_SECONDS)

            ending, report = self._run(command, environment, folder, is_done, limit_s), read()
            return ending, report and msgspec.structs.replace(report, crowded=ending.crowded)

    @contextlib.contextmanager
    def profile(
        self, command: list[str], changes: Mapping[str, object], enough_s: float, limit_s: float
    ) -> Iterator[tuple[Ending, Path]]:
        """Record the job into a run folder. After `enough_s`, its first steps will do."""
        with self._folder() as folder:
            (recording := folder / "recording").mkdir()
            environment = self._environment(folder, Plan(), {"changes": changes, "seconds": 0, "source": None})

            def is_done(seconds: float) -> bool:
                states = read_states(recording)
                windows = states[0]["rank"]["windows"] if states and seconds > enough_s else []
                return all_complete(states) or any(window["steps"] for window in windows)

            ending = self._run(command, environment, folder, is_done, limit_s)
            assemble(recording, program_name(command))
            yield ending, recording

    @contextlib.contextmanager
    def _folder(self) -> Iterator[Path]:
        folder = self._scratch / str(next(self._numbers))
        (folder / "site").mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _environment(self, folder: Path, plan: Plan | None, trial: dict[str, object]) -> dict[str, str]:
        guard = {"folder": str(folder / "view"), "scratch": str(self._scratch), "temp": tempfile.gettempdir()}
        environment = inject(str(folder / "site"), folder / "recording", plan, trial=trial, guard=guard)
        return guarded_environment(environment, self._shortcut / folder.name, self._scratch / "cache")

    def _run(
        self,
        command: list[str],
        environment: dict[str, str],
        folder: Path,
        is_done: Callable[[float], bool],
        limit_s: float,
    ) -> Ending:
        order = {"command": command, "environment": environment, "scratch": str(self._scratch)}
        line = json.dumps(order | {"shortcut": str(self._shortcut), "marker": str(folder / "site")}) + "\n"
        started, free, load = time.monotonic(), free_memory_share(), Load()
        status: Status | None = None
        keeper_command = [sys.executable, "-P", "-m", "torchwhy.tune.keeper"]
        with open(folder / "output", "w+b") as output:
            # In a group of its own, so that Ctrl-C does not have the job save a checkpoint first.
            with subprocess.Popen(
                keeper_command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=output, process_group=0
            ) as keeper:
                assert keeper.stdin is not None
                try:
                    keeper.stdin.write(line.encode())
                    keeper.stdin.flush()
                    while status is None and keeper.poll() is None:
                        time.sleep(_POLL_SECONDS)
                        if is_done(time.monotonic() - started):
                            status = "ok"
                        elif free_memory_share() < min(_LEAST_FREE_SHARE, free / 2):
                            status = "out-of-memory"
                        elif time.monotonic() - started > limit_s:
                            status = "hung"
                finally:
                    code = keeper.communicate()[0].strip()
            output.seek(max(output.seek(0, os.SEEK_END) - _OUTPUT_BYTES, 0))
            text = output.read().decode(errors="replace")
        status, detail = (status, None) if status else _judge(int(code or 1), text)
        return Ending(status, detail, time.monotonic() - started, text, load.is_crowded())


def _judge(code: int, output: str) -> tuple[Status, str | None]:
    if code == 0:
        return "ok", None
    if code < 0:
        detail = "killed by " + next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
    else:
        errors = [line for line in _EXCEPTION.findall(output) if "ChildFailedError" not in line]
        detail = (errors or output.strip().splitlines() or [f"exit status {code}"])[-1].strip()[:300]
    return "out-of-memory" if _OUT_OF_MEMORY.search(detail) else "crashed", detail


@contextlib.contextmanager
def scratch_runner() -> Iterator[Runner]:
    scratch = Path(tempfile.mkdtemp(prefix="torchwhy-")).resolve()
    shortcut = scratch
    try:
        if len(os.fsencode(scratch)) > _MAX_SCRATCH_LENGTH:
            with contextlib.suppress(OSError):
                Path("/tmp", scratch.name).symlink_to(scratch)
                shortcut = Path("/tmp", scratch.name)
        yield Runner(scratch, shortcut)
    finally:
        remove_scratch(str(scratch), str(shortcut))

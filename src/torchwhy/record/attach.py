"""Decides whether this process, which has just imported torch, is one to record.

The first process in a line of descent that imports torch is the job, unless it is a known launcher. Its
descendants record if they are ranks: they have a rank of their own, or they join a process group. A script
that is started before any step is an understudy: it records in case the first process is only its wrapper.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import torch

from .folder import has_steps, read_states
from .patches import Patches
from .plan import Plan
from .session import Session
from .window import drop_inherited_profiler

if TYPE_CHECKING:
    from .trial.trial import Trial

_OWNER = "TORCHWHY_OWNER"
_LAUNCHERS = re.compile(
    r"(torchrun|accelerate(-launch)?|deepspeed|torch\.distributed\.(run|launch)"
    r"|accelerate\.commands\.\w+|deepspeed\.launcher\.\w+)(\.exe)?"
)


def attach(settings: dict[str, Any]) -> None:
    if torch.__version__ < "2.4.0.dev0":
        raise RuntimeError(f"the recorder needs torch 2.4 or newer, and the job has {torch.__version__}")
    if _is_launcher():
        with contextlib.suppress(OSError):
            Path(settings["site"], f"{os.getpid()}.launcher").touch()
    else:
        _Process(settings).attach()


def _program() -> str:
    # While `python -m package.module` imports the package, the module's name is only in orig_argv.
    return sys.orig_argv[-len(sys.argv)] if sys.argv[0] == "-m" else sys.argv[0]


def _is_launcher() -> bool:
    return _LAUNCHERS.fullmatch(os.path.basename(_program())) is not None


def _rank_variables() -> str:
    return ":".join(os.environ.get(name, "") for name in ("RANK", "LOCAL_RANK"))


def _is_job_or_rank() -> bool:
    if _OWNER not in os.environ:
        return True
    pid, _, rank = os.environ[_OWNER].partition(":")
    if pid == str(os.getpid()):  # The job replaced itself with exec.
        return True
    return rank != _rank_variables() and "--multiprocessing-fork" not in sys.orig_argv


def _is_helper() -> bool:
    """A library's own worker or server, such as those of multiprocessing, joblib and Inductor."""
    program = _program()
    in_library = "-packages" in program or program.startswith(("torch.", os.path.dirname(torch.__file__) + os.sep))
    return in_library or program == "-c" or "--multiprocessing-fork" in sys.orig_argv


class _Process:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._session: Session | None = None
        self._trial: Trial | None = None
        self._pid = 0

    def attach(self) -> None:
        if torch.distributed.is_available():
            self._watch_process_group()
        if _is_job_or_rank():
            self._record()
        elif self._is_understudy():
            self._record(understudy=True)

    def _is_understudy(self) -> bool:
        if _is_helper() or "RANK" in os.environ or "trial" in self._settings:
            return False
        folder = Path(self._settings["folder"])
        states = read_states(folder)
        return bool(states) and not any(map(has_steps, states)) and not (folder / "run.json").exists()

    def _watch_process_group(self) -> None:
        c10d = torch.distributed.distributed_c10d
        update_default_group = c10d._update_default_pg

        def joined(group: Any) -> None:
            update_default_group(group)
            if group is not None:
                self._record()
                if self._session is not None:
                    self._session.part.joined_group(group.rank(), group.size())

        Patches().replace(c10d, "_update_default_pg", joined)

    def _record(self, understudy: bool = False) -> None:
        os.environ[_OWNER] = f"{os.getpid()}:{_rank_variables()}"
        if self._pid == os.getpid():
            return
        if self._session is not None:
            self._session.hooks.undo()
            drop_inherited_profiler()
        self._pid = os.getpid()
        if "trial" in self._settings:
            self._start_trial()
        if self._settings["plan"] is not None:
            plan = Plan(**self._settings["plan"])
            self._session = Session(Path(self._settings["folder"]), plan, self._settings["started_ns"])
            self._session.part.understudy = understudy
            _at_any_exit(self._session.finish)
            self._session.start(in_block=False)

    def _start_trial(self) -> None:
        from .trial.trial import Trial

        if self._trial is None:
            self._trial = Trial(self._settings["trial"])
            _at_any_exit(self._trial.finish)
        self._trial.claim()


def _at_any_exit(finish: Callable[[], None]) -> None:
    exit_now = os._exit

    def finish_and_exit(status: int) -> NoReturn:
        try:
            finish()
        finally:
            exit_now(status)

    # A process that exits with the profiler running crashes. multiprocessing leaves by os._exit.
    atexit.register(finish)
    Patches().replace(os, "_exit", finish_and_exit)

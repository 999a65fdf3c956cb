"""Starts a job with the recorder injected, and watches it from outside. Does not import torch."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from .folder import all_complete, assemble, read_states
from .part import PARTS, STATE
from .plan import Plan
from .processes import end_job
from .signals import relaying_signals

_POLL_SECONDS = 0.1


def launch(
    command: list[str],
    folder: Path,
    plan: Plan,
    on_progress: Callable[[str], None],
    on_recorded: Callable[[Path], None],
) -> int:
    """Run `command`, record it into `folder`, and return its status: negative for a signal, 0 if stopped.

    `on_recorded` is called once run.json is written, which may be long before the job ends. If there is no
    room even for that, `on_progress` says so instead. Raises OSError if the command cannot be started.
    """
    with tempfile.TemporaryDirectory(prefix="torchwhy-") as site:
        # Descriptors that the user's shell opened are the job's too; Python's own are not inheritable.
        job = subprocess.Popen(command, env=inject(site, folder, plan), close_fds=False)
        with relaying_signals(job):
            try:
                _watch(job, folder.absolute(), on_progress)
                stopped = plan.stop and job.poll() is None
                if stopped:
                    launchers = {int(path.stem) for path in Path(site).glob("*.launcher")}
                    end_job(job, site, launchers)
                try:
                    assemble(folder.absolute(), program_name(command))
                except OSError as error:
                    on_progress(f"the recording could not be saved: {error}")
                else:
                    on_recorded(folder)
            finally:  # Whatever goes wrong on our side, the job runs on.
                status = job.wait()
                shutil.rmtree(folder / PARTS, ignore_errors=True)
    return 0 if stopped else status


def inject(site: str, folder: Path, plan: Plan | None, **more: object) -> dict[str, str]:
    """Fill the folder `site`, and return the environment in which a Python finds the recorder there."""
    shutil.copyfile(Path(__file__).with_name("startup.py"), Path(site, "sitecustomize.py"))
    settings = {
        **more,
        "package": str(Path(__file__).parent),
        "site": site,
        "folder": str(folder.absolute()),
        "plan": dataclasses.asdict(plan) if plan else None,
        "started_ns": time.time_ns(),
    }
    environment = dict(os.environ, TORCHWHY_RECORD=json.dumps(settings))
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [site, os.environ.get("PYTHONPATH")]))
    environment.pop("TORCHWHY_OWNER", None)
    return environment


def _watch(job: subprocess.Popen[bytes], folder: Path, on_progress: Callable[[str], None]) -> None:
    """Report progress until the recording is complete or the job has ended."""
    shown: dict[Path, int] = {}
    versions: list[tuple[int, int]] = []
    while True:
        ended = job.poll() is not None
        with contextlib.suppress(FileNotFoundError):
            stats = map(os.stat, sorted((folder / PARTS).glob(f"*/{STATE}")))
            previous, versions = versions, [(stat.st_mtime_ns, stat.st_size) for stat in stats]
            states = read_states(folder) if versions != previous else []
            for state in states[:1]:
                for message in state["progress"][shown.get(state["folder"], 0) :]:
                    on_progress(message)
                shown[state["folder"]] = len(state["progress"])
            if all_complete(states):
                return
        if ended:
            return
        time.sleep(_POLL_SECONDS)


def program_name(command: list[str]) -> str:
    """The script or module, and nothing else of the command: its arguments can hold secrets."""
    arguments = command[1:]
    if arguments[:1] == ["-m"] and len(arguments) > 1 and not arguments[1].startswith("torch.distributed"):
        return arguments[1]
    scripts = (word for word in command if word.endswith(".py") and os.path.isfile(word))
    return os.path.basename(next(scripts, command[0]))

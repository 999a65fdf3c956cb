"""One process's share of a run folder, kept on disk as it grows so that a kill loses little."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import platform
import time
from pathlib import Path
from typing import Any

from .contention import allowed_cores
from .notes import note

PARTS = ".recording"
STATE = "state.json"


def write_json(path: Path, content: object) -> None:
    """Readers see the old file or the new one, never half of one."""
    temporary = path.with_name(f".{path.name}.tmp")
    try:
        temporary.write_text(json.dumps(content), encoding="utf-8")
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _number(variable: str, default: int) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else default


class Part:
    def __init__(self, run_folder: Path, versions: dict[str, Any]) -> None:
        self.pid = os.getpid()
        self.folder = run_folder / PARTS / f"{time.time_ns()}-{self.pid}"
        self.rank: dict[str, Any] = {
            "rank": _number("RANK", 0),
            "world_size": _number("WORLD_SIZE", 1),
            "versions": versions,
            "hardware": {"cpu": None, "cores": None, "devices": []},
            "step_source": "none",
            "step_anchor": None,
            "warmup_ns": [],
            "baseline_ns": [],
            "baseline_total_ns": None,
            "windows": [],
            "own_traces": [],
            "facts": {},
            "snapshot": None,
            "requests": [],
            "notes": [],
        }
        self._sources: dict[str, dict[str, str]] = {}
        self._progress: list[str] = []
        self._status = "recording"
        self._in_group = self.understudy = False
        self._names = itertools.count()

    def save(self) -> None:
        with contextlib.suppress(FileExistsError):  # Not parents=True: a deleted run folder stays deleted.
            self.folder.parent.mkdir()
        self.folder.mkdir(exist_ok=True)
        state = {
            "status": self._status,
            "in_group": self._in_group,
            "local_ranks": _number("LOCAL_WORLD_SIZE", self.rank["world_size"]),
            "understudy": self.understudy,
            "machine": platform.node(),
            "cores": sorted(allowed_cores()),
            "progress": self._progress,
            "sources": self._sources,
            "rank": self.rank,
        }
        self.write(STATE, state)

    def write(self, name: str, content: object) -> None:
        write_json(self.folder / name, content)

    def conclude(self, complete: bool) -> None:
        """`complete` says that the answer need not wait for other processes that the job may yet start."""
        self._status = "complete" if complete else "ended"
        self.save()

    def progress(self, message: str) -> None:
        self._progress.append(message)
        self.save()

    def note(self, code: str, **details: object) -> None:
        if all(earlier["code"] != code for earlier in self.rank["notes"]):
            self.rank["notes"].append(note(code, **details))

    def joined_group(self, rank: int, world_size: int) -> None:
        self._in_group, self.understudy = True, False
        self.rank.update(rank=rank, world_size=world_size)
        if self._status == "recording":
            with contextlib.suppress(OSError):
                self.save()

    def new_name(self, kind: str) -> str:
        return f"{kind}-{next(self._names)}"

    def add_sources(self, sources: dict[str, dict[str, str]]) -> None:
        for file, lines in sources.items():
            self._sources.setdefault(file, {}).update(lines)

    def add_window(self, window: dict[str, Any]) -> None:
        """Add a window, in place of provisional ones of its kind unless it was cut off almost at once."""
        earlier = [old for old in self.rank["windows"] if old["kind"] == window["kind"] and old["provisional"]]
        too_few = min(3, max((len(old["steps"]) for old in earlier), default=0))
        if len(window["steps"]) < too_few:
            self._delete(window)
            return
        for old in earlier:
            self.rank["windows"].remove(old)
            self._delete(old)
        self.rank["windows"].append(window)

    def drop_windows(self) -> None:
        while self.rank["windows"]:
            self._delete(self.rank["windows"].pop())

    def start_over(self) -> None:
        self.drop_windows()
        self.rank.update(warmup_ns=[], baseline_ns=[], baseline_total_ns=None, baseline_core_wait_ns=0, snapshot=None)
        self.rank["notes"] = [each for each in self.rank["notes"] if each["code"] != "before-training"]

    def _delete(self, window: dict[str, Any]) -> None:
        for name in filter(None, (window["trace"], window["log"])):
            (self.folder / name).unlink(missing_ok=True)

    def agree(self, decision: str, value: int) -> int:
        """The value of the first rank to get here. A file, since a collective of ours could hang the job."""
        if self.rank["world_size"] == 1:
            return value
        proposal, agreed = self.folder / "proposal", self.folder.parent / f"decision-{decision}"
        proposal.write_text(str(int(value)))
        try:
            with contextlib.suppress(FileExistsError):
                os.link(proposal, agreed)
            return int(agreed.read_text())
        except OSError:  # A file system without links: each rank sizes its own windows.
            return value
        finally:
            proposal.unlink()

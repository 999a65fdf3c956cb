"""Opens and closes windows, one at a time, and files what they recorded."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from typing import Any

import torch

from . import device
from .census import Census, summed, take_census
from .facts import Facts, hardware
from .lines import UNRATIONED, LineLog, source_line
from .part import Part
from .window import Window

# A light window logs lines for one callback in this much time: about 2% of it.
_NS_PER_CALLBACK = 20_000
_FIRST_RATION = 400
_LEAST_RATION = 40


class UnsafeToGoOn(Exception):
    """A trace held an event that was still open, and closing it under another profiler would crash."""


class Recorder:
    def __init__(self, part: Part, facts: Facts) -> None:
        self.part = part
        self.facts = facts
        self.step = 0
        self.window: Window | None = None
        # The opening window starts before any step is known, and is all there is if none comes.
        self.in_opening = False
        self._provisional = self._keep = self._memory_history = self._began_as_opening = False
        self._rationed_ns = 0
        self._censuses: list[Census] = []
        self._first_census: tuple[int, Census] | None = None

    def prepare(self, kind: str, provisional: bool = False, cuda: bool = False) -> Window:
        self._provisional, self._keep, self._began_as_opening = provisional, True, False
        self.window = Window(kind, cuda or torch.cuda.is_initialized())
        self.window.prepare()
        return self.window

    def start(self) -> None:
        window = self.window
        assert window is not None
        self._censuses = []
        if window.kind == "detail":
            self._count_tensors()
            self._memory_history = device.start_memory_history()
            if sys.gettrace() is not None:
                self.part.note("no-lines")
        window.start()
        if window.kind == "detail":
            window.log = LineLog(self.facts)
            window.log.resume(UNRATIONED)

    def open_opening(self, cuda: bool = False) -> None:
        window = self.prepare("light", provisional=True, cuda=cuda)
        self.in_opening = self._began_as_opening = True
        self._censuses = []
        window.start()
        window.log = LineLog(self.facts)
        window.log.resume(_FIRST_RATION)
        self._rationed_ns = window.start_ns = time.time_ns()

    def continue_opening(self, provisional: bool = True) -> Window:
        """Have the opening window take in the first steps, starting it again if it had run out."""
        if self.window is None:
            self.open_opening()
        elif not self.window.collecting:
            self.in_opening = True
            self.window.resume()
        assert self.window is not None
        device.fence()  # The first step's device work is cold, and must not spill into the next.
        self._provisional = provisional
        return self.window

    def ration_lines(self) -> None:
        """Let the opening window log as many lines as will not change its timing."""
        window = self.window
        if self.in_opening and window is not None and window.collecting and window.log is not None:
            now = time.time_ns()
            elapsed = now - self._rationed_ns
            if window.steps:
                elapsed = min(elapsed, window.steps[-1][1] - window.steps[-1][0])
            self._rationed_ns = now
            if elapsed // _NS_PER_CALLBACK >= _LEAST_RATION:
                window.log.resume(elapsed // _NS_PER_CALLBACK)
            elif window.steps:
                window.log.pause()

    def end(self, keep: bool = True) -> None:
        if self.window is None:  # It was overdue, and has been stopped already.
            return
        self._keep = self._keep and keep
        self.in_opening = False
        between_steps = self.window.collecting and not self.window.in_step
        self.window.end()
        if between_steps and self._censuses:
            self._count_tensors()
        if self._memory_history:
            self._memory_history = False
            device.stop_memory_history(self.part.folder / "snapshot.pickle")
            self.part.rank["snapshot"] = "snapshot.pickle"

    def _count_tensors(self) -> None:
        with contextlib.suppress(Exception):  # Memory is then given without its uses.
            self._censuses.append(take_census())

    def _tensors(self) -> dict[str, Any]:
        """The first steps' count is passed on to the last window, for leaks that are rarer than a step."""
        if len(self._censuses) < 2:
            return {}
        if self._provisional or self._first_census is None:
            self._first_census = self.step, summed(self._censuses[-1])
            return {"tensors": self._censuses}
        step, first = self._first_census
        return {"tensors": self._censuses, "first_tensors": [max(self.step - step, 1), first]}

    def stop(self, detach: bool) -> None:
        window = self.window
        if window is None:
            return
        if detach and window.cuda and not device.can_detach_cupti() and os.getenv("TEARDOWN_CUPTI") != "1":
            self.part.note("tracer-attached")
        recorded = window.started
        try:
            self.end()
        finally:
            window.stop(detach)
            self.window = None
        if not recorded:
            return
        name = self.part.new_name(window.kind)
        finished = window.save(self.part.folder / f"{name}.json")
        # A window without a whole step is worth keeping only if it is all there is.
        if self._keep and (window.steps or (self._began_as_opening and not self.part.rank["windows"])):
            self.part.add_window(self._describe(window, name))
        else:
            (self.part.folder / f"{name}.json").unlink()
        if window.log is not None:
            window.log.release()
        self.collect_facts()
        self.part.save()
        if not finished:
            raise UnsafeToGoOn

    def collect_facts(self) -> None:
        facts = self.facts.collect()
        self.part.rank["facts"].update(facts)
        self.part.rank["hardware"] = hardware()
        self.part.rank["requests"] = self.facts.requests.to_json()
        for loader in facts["dataloaders"]:
            if file := loader["file"]:
                self.part.add_sources({file: {str(loader["line"]): source_line(file, loader["line"])}})

    def _describe(self, window: Window, name: str) -> dict[str, Any]:
        steps = window.steps
        workers, prefetched = self.facts.loaders.prefetching()
        if self._provisional and window.kind == "light" and workers and len(steps) >= prefetched + workers:
            steps = steps[-((len(steps) - prefetched) // workers * workers) :]
        start, end = (steps[0][0], steps[-1][1]) if steps else (window.start_ns, window.end_ns)
        if window.log is not None:
            window.log.keep_between(start, end)
        if window.log:
            self.part.write(f"{name}.log.json", window.log.to_json() | self._tensors())
        return {
            "kind": window.kind,
            "trace": f"{name}.json",
            "start_ns": start,
            "end_ns": end,
            "device_end_ns": window.device_end_ns if window.cuda else None,
            "steps": steps,
            "core_wait_ns": [window.core_waits.get(begun, 0) for begun, _ in steps],
            "gc": [pause for pause in window.gc if start <= pause[0] < end],
            "log": f"{name}.log.json" if window.log else None,
            "log_has_gaps": bool(window.log and (window.log.has_gaps or window.kind == "light")),
            "provisional": self._provisional,
            "sources": window.log.sources() if window.log else {},
        }

"""Runs the opening window until the first step: starts it when that is harmless, and bounds it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

import torch

from . import device
from .plan import Plan
from .recorder import Recorder
from .watchdog import Watchdog, wake_main_thread
from .window import is_distributed

# Events pile up while the thread works, not while it waits. Imports count towards neither limit.
_MAX_BUSY_SECONDS = 2.0
_MAX_WALL_SECONDS = 20.0
_DRAIN_SECONDS = 2.0


class Opening:
    def __init__(
        self, recorder: Recorder, plan: Plan, started_ns: int, guarded: Callable[[Callable[[], None]], None]
    ) -> None:
        self._recorder = recorder
        self._guarded = guarded
        self._due_ns = started_ns + int(plan.after * 1e9)
        self._wanted = plan.records_from_start
        self._delayed = plan.after > 0
        self._active = True
        self._may_start = self._ran_out = False
        self._thread = threading.get_ident()
        self._watchdog: Watchdog | None = None
        self._busy = self._wall = self._last_busy = self._last_wall = 0.0

    def begin(self, at_once: bool) -> None:
        """Starting a profiler wakes the GPU driver, so with a GPU wait until the job has chosen its own."""
        if self._delayed:
            self._recorder.part.progress("waiting for the time given with --after")
        if not self._wanted:
            self._active = False
            return
        self._may_start = at_once or self._delayed
        if device.may_have_gpu() and not torch.cuda.is_initialized():
            torch.cuda._lazy_call(lambda: self._guarded(self._on_cuda_init))
        if threading.current_thread() is threading.main_thread():
            self._watchdog = Watchdog(self._on_watchdog, self._needs_watching)
        if at_once and self.is_due():
            self._open()

    def is_due(self) -> bool:
        return time.time_ns() >= self._due_ns

    def cancel(self) -> None:
        self._active = False
        if self._watchdog is not None:
            self._watchdog.cancel()

    def hand_over(self) -> None:
        """Another thread runs the steps, and can start a profiler only once this one's has stopped."""
        self._busy = _MAX_BUSY_SECONDS
        self._recorder.part.note("other-thread")
        wake_main_thread()

    def _open(self, cuda: bool = False) -> None:
        self._busy = self._wall = 0.0
        self._recorder.part.progress("looking for steps")
        self._recorder.open_opening(cuda)
        self._last_busy, self._last_wall = time.thread_time(), time.monotonic()

    def _on_cuda_init(self) -> None:
        if not self._active or not self.is_due() or threading.get_ident() != self._thread:
            return
        if self._recorder.window is not None:
            self._recorder.end(keep=False)
            self._recorder.stop(detach=False)
        self._recorder.part.drop_windows()
        self._ran_out = False
        self._open(cuda=True)

    def _needs_watching(self) -> bool:
        return self._recorder.window is not None or (self._may_start and self.is_due())

    def _on_watchdog(self, importing: bool, can_switch: bool) -> None:
        self._guarded(lambda: self.tick(importing, can_switch))

    def tick(self, importing: bool, can_switch: bool) -> None:
        if not self._active or threading.get_ident() != self._thread:
            return
        window = self._recorder.window
        if window is None:
            if can_switch and not self._ran_out and self.is_due():
                self._open()
            return
        busy, wall = time.thread_time(), time.monotonic()
        if not importing:
            self._busy += busy - self._last_busy
            self._wall += wall - self._last_wall
        self._last_busy, self._last_wall = busy, wall
        if window.collecting and self._busy < _MAX_BUSY_SECONDS and self._wall < _MAX_WALL_SECONDS:
            self._recorder.ration_lines()
        elif can_switch:
            self._run_out()

    def _run_out(self) -> None:
        window = self._recorder.window
        assert window is not None
        window.end()
        if is_distributed() and time.time_ns() - window.end_ns < _DRAIN_SECONDS * 1e9:
            return
        self._ran_out = True
        self._may_start = False
        self._recorder.part.note("bounded")
        self._recorder.stop(detach=True)

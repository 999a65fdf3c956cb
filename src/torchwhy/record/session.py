"""The recording of one process: takes the hooks' calls, and keeps every failure away from the job."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from . import device, out_of_memory
from .anchors import Anchor, Call, Priority
from .facts import Facts, Modes, versions
from .hooks import StepHooks, can_switch_windows
from .opening import Opening
from .own_profiler import OwnProfiler, copy_trace, profiler_is_running
from .part import Part
from .plan import Plan
from .recorder import Recorder, UnsafeToGoOn
from .schedule import Schedule
from .watchdog import Watchdog
from .window import is_distributed

_LATE_LABEL_SECONDS = 0.1
_OTHER_THREAD_SECONDS = 5.0
_TRAINING_WAIT_SECONDS = 60.0
_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


class Session:
    def __init__(self, folder: Path, plan: Plan, started_ns: int) -> None:
        self.part = Part(folder, versions())
        self._folder, self._plan = folder, plan
        self._facts = Facts()
        self._anchor = Anchor()
        self.hooks = StepHooks(self._anchor, self.on_return, self._fail, self._facts)
        self._recorder = Recorder(self.part, self._facts)
        self._opening = Opening(self._recorder, plan, started_ns, self._guarded)
        self._own_profiler = OwnProfiler()
        self._schedule: Schedule | None = None
        self._steps: Iterator[None] | None = None
        self._attempts = 0
        self._created_ns = time.time_ns()
        self._first_step_ns = 0
        self._watchdog: Watchdog | None = None
        self._thread = threading.get_ident()
        self._thread_watch = threading.local()
        self._lock = threading.Lock()
        self._in_block = self._finished = self._gave_way = self._exiting = False

    def start(self, in_block: bool) -> None:
        self._in_block = in_block
        _sessions.add(self)
        self._guarded(self._start)
        if self._recorder.window is not None:  # None of our own start is the job's time.
            self._recorder.window.start_ns = time.time_ns()

    def _start(self) -> None:
        self.part.save()
        if self._in_block and profiler_is_running():
            self.part.note("nested")
            self._conclude()
            return
        self._facts.requests.watch(self._on_request, lambda: self._recorder.window is not None)
        self.hooks.install(temporary=self._in_block)
        self._facts.loaders.install(self.hooks.patches, find_existing=self._in_block)
        self._own_profiler.install(self.hooks.patches, self._on_profiler_start, self._on_profiler_export)
        self._opening.begin(at_once=self._in_block or not device.may_have_gpu())

    def on_return(self, key: object, priority: Priority, source: str, name: str) -> None:
        """A call that may end a step has returned. Without a key, it only shows that the job is at work."""
        if self.hooks.listening and not self._anchor.lap(key):
            self._guarded(lambda: self._on_return(key, priority, source, name))

    def _on_return(self, key: object, priority: Priority, source: str, name: str) -> None:
        if threading.get_ident() != self._thread and not self._may_take_over(priority):
            return
        call = Call.OTHER if key is None else self._anchor.classify(key, priority)
        if self._exiting:
            self._finish()
        elif call is Call.STEP and self._steps is not None:
            self._recorder.step += 1
            if next(self._steps, True):
                self._stop_early()  # A window is still open if Ctrl-C broke into the schedule.
                self._conclude()
        elif call is not Call.OTHER:
            self._on_first_step(priority, source, name)
        elif self._steps is None:
            self._opening.tick(importing=False, can_switch=True)

    def _on_request(self) -> None:
        if self._schedule is not None and threading.get_ident() == self._thread and can_switch_windows():
            self._guarded(self._schedule.on_request)

    def _may_take_over(self, priority: Priority) -> bool:
        """Whether the calls of a thread that does not run the steps so far are to be considered."""
        if self._steps is None:
            return priority > Priority.PLAIN_MODULE
        return priority > self._anchor.priority and self._recorder.window is None

    def _is_time_to_start(self) -> bool:
        if not self._opening.is_due():
            return False
        if not self._plan.after or not is_distributed():
            return True
        # The time can pass between two ranks' ends of the same step.
        return self._anchor.calls >= self.part.agree(f"start.{self._attempts}", self._anchor.calls + 2)

    def _on_first_step(self, priority: Priority, source: str, name: str) -> None:
        recorder, window = self._recorder, self._recorder.window
        if not self._is_time_to_start():
            return
        if window is not None and window.thread != threading.get_ident():
            self._opening.hand_over()
            return
        self._opening.cancel()
        if priority >= Priority.OPTIMIZER:
            self.hooks.ignore_modules()
            self._facts.requests.stop(forget=True)
        if self._steps is not None:  # What was counted so far were not the job's steps.
            self._facts.modes = Modes()
            self.part.start_over()
        if window is not None:
            window.forget_steps()
            # The user's first step began with the block, and an explicit plan may ask for step 0.
            if recorder.in_opening and window.collecting and (source == "manual" or self._plan.explicit):
                window.steps.append((window.start_ns, time.time_ns()))
        self.part.rank.update(step_source=source, step_anchor=name)
        self._thread = threading.get_ident()
        if threading.current_thread() is not threading.main_thread():
            self._thread_watch.sentinel = _OnThreadEnd(self._on_thread_end)
        elif self._watchdog is None:
            self._watchdog = Watchdog(self._on_overdue, self._is_overdue)
        self._first_step_ns = time.time_ns() - self._created_ns
        self._attempts += 1
        recorder.step = 1
        recorder.collect_facts()  # By the end of a short job, its model may have been freed.
        self._schedule = Schedule(self._plan, recorder, self._anchor, self._attempts)
        self._steps = itertools.chain(self._schedule.run(), self._await_training(source))
        next(self._steps)

    def _await_training(self, source: str) -> Iterator[None]:
        """A job that has made an optimizer is probably just evaluating first, and training will take over."""
        if source == "module" and self.hooks.any_optimizer_made():
            self.part.note("before-training")
            self.part.progress("recorded inference; waiting a while for the optimizer's first step")
            deadline = time.monotonic() + _TRAINING_WAIT_SECONDS
            while time.monotonic() < deadline:
                yield

    def _is_overdue(self) -> bool:
        window, schedule = self._recorder.window, self._schedule
        if window is None or schedule is None:
            return False
        return window.is_overdue(schedule.step_ns or self._first_step_ns)

    def _on_overdue(self, importing: bool, can_switch: bool) -> None:
        def close() -> None:
            self._recorder.end()
            if not is_distributed():  # Otherwise it is stopped once the collectives have drained.
                self._recorder.stop(detach=True)

        if can_switch and self._is_overdue() and self._thread == threading.get_ident():
            self._guarded(close)

    def _on_thread_end(self) -> None:
        if self._thread == threading.get_ident():
            self.finish()

    def _on_profiler_start(self) -> None:
        window = self._recorder.window
        if not self._gave_way and not (window is not None and window.preparing):
            self._guarded(self._give_way)

    def _give_way(self) -> None:
        self._gave_way = True
        self._stop_early()
        self.part.note("own-profiler")
        # What came before the job's own profiler is most likely set-up, which would mislead.
        if not any(window["steps"] for window in self.part.rank["windows"]):
            self.part.drop_windows()
        self.part.progress("the job runs a profiler of its own: waiting for its trace")

    def _on_profiler_export(self, path: str) -> None:
        def keep() -> None:
            if name := copy_trace(path, self.part.folder):
                self.part.rank["own_traces"].append(name)
                self._conclude()

        if self._gave_way:
            self._guarded(keep)

    def finish(self) -> None:
        """The job, its stepping thread or the block is ending: keep what there is."""
        window = self._recorder.window
        if not self._finished and window is not None and window.thread != threading.get_ident():
            # Only its own thread can stop a profiler, so give that one time to end a step.
            self._exiting = True
            deadline = time.monotonic() + _OTHER_THREAD_SECONDS
            while (not self._finished or self._lock.locked()) and time.monotonic() < deadline:
                time.sleep(0.01)
        self._guarded(self._finish)
        if not self._in_block and self.part.pid == os.getpid():
            out_of_memory.report_if_fatal(self._folder, self.part.rank["rank"])

    def _finish(self) -> None:
        self._stop_early()
        if self._gave_way and not self._in_block:
            own = self.part.folder / "own0.json"
            if self._own_profiler.save_unexported(own):
                self.part.rank["own_traces"].append(own.name)
        self._conclude(complete=False)

    def _stop_listening(self) -> None:
        self.hooks.mute()
        self._opening.cancel()
        if self._watchdog is not None:
            self._watchdog.cancel()

    def _stop_early(self) -> None:
        self._stop_listening()
        window = self._recorder.window
        if window is not None and window.thread == threading.get_ident():
            self._recorder.end()
            if is_distributed():  # There are no more steps in which gloo could close its labels.
                time.sleep(_LATE_LABEL_SECONDS)
            with contextlib.suppress(UnsafeToGoOn):
                self._recorder.stop(detach=self._in_block and not self._gave_way)
        if self._schedule is not None:
            self._schedule.keep_unfinished_baseline()

    def _conclude(self, complete: bool = True) -> None:
        self._finished = True
        self._stop_listening()
        if complete:
            self.hooks.ignore_modules()
        self._own_profiler.stop_keeping()
        self._recorder.collect_facts()
        if self._plan.stop:  # The job is about to be terminated, and would lose what it has printed.
            with contextlib.suppress(Exception):
                sys.stdout.flush()
        self.part.conclude(complete)

    def _guarded(self, action: Callable[[], None]) -> None:
        """Run an action of the recorder, unless another is running. Its errors end only the recording."""
        if self._finished or not self._lock.acquire(blocking=False):
            return
        began = time.time_ns()
        try:
            action()
        except Exception as error:
            self._fail(error)
        finally:
            self._facts.requests.own_ns += time.time_ns() - began
            self._lock.release()

    def _fail(self, error: Exception) -> None:
        self._finished = True
        if isinstance(error, UnsafeToGoOn):
            self.part.note("open-label")
        else:
            self.part.note("recording-failed", reason=f"{type(error).__name__}: {error}")
        with contextlib.suppress(Exception):
            self._stop_early()
        try:
            self.part.conclude(complete=bool(self.part.rank["windows"]) and self._steps is not None)
        except OSError:
            with contextlib.suppress(Exception):
                print(f"torchwhy: recording failed ({error}). The job goes on.", file=sys.stderr)

    def _after_fork(self) -> None:
        self._finished = True
        self._stop_listening()
        if self._recorder.window is not None:
            self._recorder.window.abandon()
            # A loader's worker would otherwise fill its copy of the profiler for as long as it lives.
            torch.autograd._enable_record_function(False)  # type: ignore[attr-defined]


class _OnThreadEnd:
    """Kept in a thread's local storage, which the thread itself clears as it ends."""

    def __init__(self, action: Callable[[], Any]) -> None:
        self._action = action

    def __del__(self) -> None:
        self._action()


def _after_fork() -> None:
    for session in _sessions:
        session._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

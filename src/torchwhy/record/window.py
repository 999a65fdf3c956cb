"""One run of the profiler, ended in the order that keeps the job alive.

A label that opens under one profiler and closes under the next writes to freed memory, and so does one
that gloo's thread closes just after a stop. So a window closes every open label, turns collection off,
and only later stops. If its trace shows something unfinished all the same, no other window may open.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import json
import mmap
import threading
import time
from pathlib import Path
from typing import Any

import torch

from . import device
from .contention import core_wait_ns
from .lines import LineLog
from .patches import hide_from_dynamo, instances_of
from .quiet import quiet, set_native_log_level

_autograd: Any = torch.autograd
_MAX_GC_PAUSES = 10_000
_ERRORS_ONLY = 2
_OVERDUE_NS = 5_000_000_000
_OVERDUE_STEPS = 5


class Window:
    """Goes through prepare, start, any number of steps, end, stop and save."""

    def __init__(self, kind: str, cuda: bool) -> None:
        self.kind = kind
        self.cuda = cuda
        self.thread = threading.get_ident()
        self.log: LineLog | None = None
        self.steps: list[tuple[int, int]] = []
        self.core_waits: dict[int, int] = {}  # by the start of their step
        self.gc: list[tuple[int, int, int]] = []
        self.start_ns = self.end_ns = self.device_end_ns = 0
        self.started = self.collecting = self.preparing = False
        self._step_start_ns = self._gc_start_ns = self._waited_ns = 0
        self._step_label: Any = None
        self._log_level: int | None = None
        self._result: Any = None
        self._profiler: Any = None

    def prepare(self) -> None:
        """The slow part of starting. Steps that run between this and `start` warm the device tracing up."""
        detail = self.kind == "detail"
        self.preparing = True
        with quiet():
            if not self.cuda and device.may_have_gpu():
                _set_kineto_up_for_cuda()
            self._profiler = _autograd.profiler.profile(
                use_kineto=True,
                use_device="cuda" if self.cuda else None,
                record_shapes=detail,
                profile_memory=detail,
            )
            self._profiler._prepare_trace()
        self.preparing = False

    def start(self) -> None:
        self._enable()
        # The first event on a thread allocates its buffers.
        _autograd._record_function_with_args_exit(_autograd._record_function_with_args_enter("torchwhy"))
        device.fence()
        self._begin_collecting()

    def resume(self) -> None:
        """Start over after `end`, without the stop that a running collective would not survive."""
        _set_collection(True)
        self._begin_collecting()

    def _enable(self) -> None:
        self.preparing = True
        with quiet():
            self._profiler._start_trace()
        self.started, self.preparing = True, False
        if self.kind == "detail":  # The allocator warns whenever it frees a block older than the window.
            self._log_level = set_native_log_level(_ERRORS_ONLY)

    def _begin_collecting(self) -> None:
        self.collecting = True
        gc.callbacks.append(self._on_gc)
        self._waited_ns = core_wait_ns()
        self.start_ns = time.time_ns()

    def begin_step(self, number: int) -> None:
        if self.collecting:
            self._step_start_ns = time.time_ns()
            self._step_label = _autograd._record_function_with_args_enter(f"ProfilerStep#{number}")

    @property
    def misses_kernels(self) -> bool:
        """Whether the job has turned to CUDA since this window opened."""
        return torch.cuda.is_initialized() and not self.cuda

    @property
    def in_step(self) -> bool:
        return self._step_label is not None

    def is_overdue(self, first_step_ns: int) -> bool:
        """Whether the steps seem to have ended, and the window is filling with whatever came after."""
        if self._step_label is None:
            return False
        longest = max((end - start for start, end in self.steps), default=first_step_ns)
        return time.time_ns() - self._step_start_ns > max(_OVERDUE_NS, _OVERDUE_STEPS * longest)

    def end_step(self) -> None:
        if self._close_step_label():
            self.steps.append((self._step_start_ns, time.time_ns()))
            before, self._waited_ns = self._waited_ns, core_wait_ns()
            self.core_waits[self._step_start_ns] = max(self._waited_ns - before, 0)

    def _close_step_label(self) -> bool:
        label, self._step_label = self._step_label, None
        if label is not None:
            _autograd._record_function_with_args_exit(label)
        return label is not None

    def forget_steps(self) -> None:
        self._close_step_label()
        self.steps.clear()
        self._waited_ns = core_wait_ns()

    def end(self) -> None:
        if not self.collecting:
            return
        self.end_ns = time.time_ns()
        self.abandon()
        self._close_step_label()
        with contextlib.suppress(RuntimeError):  # After a device error, the profiler must still stop.
            device.fence()
        self.device_end_ns = time.time_ns()
        _close_open_labels()
        _set_collection(False)

    def abandon(self) -> None:
        """Stop all that runs in Python. A forked child does only this."""
        self.collecting = False
        if self.log is not None:
            self.log.pause()
        if self._on_gc in gc.callbacks:
            gc.callbacks.remove(self._on_gc)

    def stop(self, detach: bool) -> None:
        if self._profiler is None:
            return
        if not self.started:  # A prepared profiler can only be stopped by way of a start.
            self._enable()
        self.end()
        with quiet(), device.detaching_cupti() if detach and self.cuda else contextlib.nullcontext():
            self._describe()
            self._profiler = None
            try:
                self._result = _autograd._disable_profiler()
            finally:
                _reset_profiler_flags()
                if self._log_level is not None:
                    set_native_log_level(self._log_level)

    def save(self, path: Path) -> bool:
        """Write the trace. False if it holds an operator or label that was still open."""
        result, self._result = self._result, None
        with quiet():
            result.save(str(path))
        # Kineto reports no error: the file is just missing or cut short.
        if not path.exists() or not path.stat().st_size:
            raise OSError("the trace could not be written; the disk may be full")
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            if text.rfind(b'"traceName"', max(0, len(text) - 65536)) < 0:
                raise OSError("the trace was cut short; the disk may be full")
            return not _has_unfinished_event(text)

    def _describe(self) -> None:
        if self.kind == "detail":
            _autograd._add_metadata_json("record_shapes", "1")
            _autograd._add_metadata_json("profile_memory", "1")
        if is_distributed():
            group = torch.distributed
            info = {
                "backend": group.get_backend(),
                "rank": group.get_rank(),
                "world_size": group.get_world_size(),
            }
            _autograd._add_metadata_json("distributedInfo", json.dumps(info))

    def _on_gc(self, phase: str, info: dict[str, int]) -> None:
        if phase == "start":
            self._gc_start_ns = time.time_ns()
        elif self._gc_start_ns and len(self.gc) < _MAX_GC_PAUSES:
            self.gc.append((self._gc_start_ns, time.time_ns(), info["generation"]))


hide_from_dynamo(Window)


def is_distributed() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def drop_inherited_profiler() -> None:
    """Clear, in a forked rank, the copy of the window that its parent had open."""
    if _autograd._profiler_enabled():
        with quiet():
            _autograd._disable_profiler()
    _reset_profiler_flags()


def _reset_profiler_flags() -> None:
    _autograd.profiler._run_on_profiler_stop()
    _autograd._enable_record_function(True)


@functools.cache
def _set_kineto_up_for_cuda() -> None:
    """From torch 2.13, if a process's first profiler leaves CUDA out, no later one sees a kernel."""
    if torch.__version__ >= "2.13.0.dev0":
        # Not a `with` block: leaving that synchronises, which makes a context on the device.
        profiler = _autograd.profiler.profile(use_kineto=True, use_device="cuda")
        profiler._prepare_trace()
        profiler._start_trace()
        _autograd._disable_profiler()
        _reset_profiler_flags()


def _set_collection(on: bool) -> None:
    if hasattr(_autograd, "_toggle_collection_dynamic"):
        with quiet():
            _autograd._toggle_collection_dynamic(on, {torch.profiler.ProfilerActivity.CPU})
    else:  # torch 2.4
        _autograd._enable_record_function(on)


def _close_open_labels() -> None:
    """End the job's labels early. Ending one twice is harmless."""
    for label in instances_of(_autograd.profiler.record_function):
        if getattr(label, "record", None) is not None and label.run_callbacks_on_exit:
            with torch._C.DisableTorchFunction():
                torch.ops.profiler._record_function_exit._RecordFunction(label.record)


def _has_unfinished_event(text: mmap.mmap) -> bool:
    # Memory events always carry the flag. Older releases have no flag, and leave the duration at zero.
    flagged = _categories_with(text, b'"finished": false') - {b"cpu_instant_event"}
    return bool(flagged) or b"user_annotation" in _categories_with(text, b'"dur": 0.000,')


def _categories_with(text: mmap.mmap, mark: bytes) -> set[bytes]:
    categories, position = set(), 0
    while (position := text.find(mark, position + 1)) >= 0:
        start = text.rfind(b'"cat": "', 0, position) + len(b'"cat": "')
        categories.add(text[start : text.find(b'"', start)])
    return categories

"""Logs which line of the user's code, and which module, one thread is in.

The profiler's Python frames give only the line where a function is defined, so this uses sys.settrace.
It changes no operator, and reads modules off their frames, so nothing is patched for it.
"""

from __future__ import annotations

import inspect
import linecache
import sys
import threading
from bisect import bisect_right
from time import time_ns
from traceback import walk_stack
from types import FrameType
from typing import Any

import torch

from .facts import Facts
from .module_paths import module_paths
from .patches import call_uncompiled, hide_from_dynamo, instances_of
from .user_code import is_user_file

_MODULE_CALL = torch.nn.Module._call_impl.__code__
_MAX_ENTRIES = 200_000
_HOT_VISITS = 500
_BRIEF_NS = 5_000
_MAX_SOURCE_LENGTH = 300
_OWN_REFERENCES = 3  # The frame's, a variable, and the argument of getrefcount.
UNRATIONED = 20_000_000
NOWHERE = -1
# Python can collect garbage between fetching a trace function and calling it, and holds no reference meanwhile.
# The recorder may get a turn in that collection and stop tracing, so none of these is ever freed.
_trace_functions: list[object] = []


class LineLog:
    """Logs from `resume` until `pause`, or until the ration of callbacks given to `resume` is spent."""

    def __init__(self, facts: Facts) -> None:
        self.running = self.has_gaps = False
        self._facts = facts
        self._tid = threading.get_native_id()
        self._ration = 0
        self._user_files: dict[str, bool] = {}
        self._sites: dict[tuple[str, int, str], int] = {}
        self._times: list[int] = []
        self._at: list[int] = []
        self._visits: dict[int, int] = {}
        self._modules: dict[int, torch.nn.Module] = {}
        self._calling_methods: set[str] = set()
        self._open: list[tuple[int, int]] = []
        self._spans: list[tuple[int, int, int]] = []
        self._trace_call, self._trace_line, self._trace_module = self._on_call, self._on_line, self._on_module_event
        _trace_functions.append((self._trace_call, self._trace_line, self._trace_module))

    def release(self) -> None:
        """The log itself lives on, and must not keep the job's modules alive."""
        self._modules, self._sites, self._visits, self._user_files = {}, {}, {}, {}
        self._times, self._at, self._spans = [], [], []

    @property
    def full(self) -> bool:
        return len(self._times) + len(self._spans) >= _MAX_ENTRIES

    def resume(self, ration: int) -> None:
        self._ration = ration
        # A debugger or a coverage tool has the hook, and keeps it.
        if self.running or self.full or sys.gettrace() is not None:
            return
        self.running = True
        frame: FrameType | None = sys._getframe()
        while frame is not None:  # Frames that are already running get no call event.
            if self._is_users(frame):
                frame.f_trace = self._trace_line
            frame = frame.f_back
        self._log_nearest(sys._getframe())
        sys.settrace(self._trace_call)

    def pause(self) -> None:
        if not self.running:
            return
        self.running = False
        if sys.gettrace() is self._trace_call:
            sys.settrace(None)
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            if getattr(frame.f_trace, "__self__", None) is self:
                frame.f_trace = None
            frame = frame.f_back
        now = time_ns()
        self._spans.extend((start, now, module) for start, module in self._open)
        self._open.clear()
        self._log_nearest(None)

    def _run_out(self) -> None:
        self.has_gaps = True
        self.pause()

    def _is_users(self, frame: FrameType) -> bool:
        file = frame.f_code.co_filename
        known = self._user_files.get(file)
        if known is None:
            known = self._user_files[file] = is_user_file(file)
        return known

    def _on_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        self._ration -= 1
        if self._ration < 0:
            self._run_out()
        elif frame.f_code is _MODULE_CALL:
            try:
                return self._enter_module(frame)
            except Exception:  # It would be raised in the job. The module just goes unlogged.
                return None
        elif self._is_users(frame):
            self._log_nearest(frame)  # A generator resumes in the middle of a line.
            return self._trace_line
        return None

    def _on_line(self, frame: FrameType, event: str, arg: Any) -> Any:
        if not self.running:
            return None
        self._ration -= 2
        if self._ration < 0 or len(self._times) >= _MAX_ENTRIES:
            self._run_out()
            return None
        self._log_nearest(frame.f_back if event == "return" else frame)
        return self._trace_line

    def _log_nearest(self, frame: FrameType | None) -> None:
        while frame is not None and not self._is_users(frame):
            frame = frame.f_back
        site = NOWHERE
        if frame is not None:
            code = frame.f_code
            key = (code.co_filename, frame.f_lineno or code.co_firstlineno, code.co_name)
            site = self._sites.setdefault(key, len(self._sites))
        if not self._at or self._at[-1] != site:
            self._log(site)

    def _log(self, site: int) -> None:
        at, visits, now = self._at, self._visits, time_ns()
        visits[site] = visits.get(site, 0) + 1
        # A tight loop would fill the log within one step. Its brief visits count for a neighbouring line of it.
        if len(at) > 1 and now - self._times[-1] < _BRIEF_NS and min(visits[at[-1]], visits[at[-2]]) > _HOT_VISITS:
            at[-1], self._times[-1] = site, now
        else:
            at.append(site)
            self._times.append(now)

    def _enter_module(self, frame: FrameType) -> Any:
        if len(self._spans) >= _MAX_ENTRIES or not self.running:
            return None
        module = frame.f_locals["self"]
        if id(module) not in self._modules:
            call_uncompiled(self._meet, module, frame)
        self._ration -= 4
        frame.f_trace_lines = False
        self._open.append((time_ns(), id(module)))
        return self._trace_module

    def _meet(self, module: torch.nn.Module, frame: FrameType) -> None:
        self._modules[id(module)] = module
        self._facts.modes.sample()
        if not self._open:
            self._facts.models[id(module)] = module
            caller = frame.f_back and frame.f_back.f_back
            if caller is not None and caller.f_code.co_varnames[:1] == ("self",) and self._is_users(caller):
                self._calling_methods.add(caller.f_code.co_name)

    def _owners(self) -> list[torch.nn.Module]:
        """A method such as Lightning's training_step calls the parts of a module that is itself never called.

        Reading `self` off the method's frame would keep all its variables alive, so look for the module instead.
        """
        if not self._calling_methods:
            return []
        return [
            owner
            for owner in instances_of(torch.nn.Module)
            if any(hasattr(type(owner), name) for name in self._calling_methods)
            and "_modules" in vars(owner)
            and any(id(part) in self._modules for part in owner.modules())
        ]

    def _on_module_event(self, frame: FrameType, event: str, arg: Any) -> Any:
        if event == "return" and self._open:
            start, module = self._open.pop()
            self._spans.append((start, time_ns(), module))
        return self._trace_module

    def keep_between(self, start_ns: int, end_ns: int) -> None:
        """Forget the rest, so that the run folder holds no more of the user's source than it needs."""
        kept = slice(max(0, bisect_right(self._times, start_ns) - 1), bisect_right(self._times, end_ns))
        sites = list(self._sites)
        self._sites = {}
        self._times = self._times[kept]
        self._at = [
            site if site == NOWHERE else self._sites.setdefault(sites[site], len(self._sites))
            for site in self._at[kept]
        ]
        self._visits = dict.fromkeys(self._at, 0)
        self._spans = [span for span in self._spans if span[1] > start_ns and span[0] < end_ns]

    def __bool__(self) -> bool:
        return bool(self._sites or self._spans)

    def sources(self) -> dict[str, dict[str, str]]:
        sources: dict[str, dict[str, str]] = {}
        for file, line, _ in self._sites:
            sources.setdefault(file, {})[str(line)] = source_line(file, line)
        return sources

    def to_json(self) -> dict[str, Any]:
        self._modules |= {id(owner): owner for owner in self._owners()}
        paths = module_paths(list(self._modules.values()))
        index = {module: position for position, module in enumerate(self._modules)}
        spans = sorted(self._spans, key=lambda span: (span[0], -span[1]))
        return {
            "sites": list(self._sites),
            "lines": {"tid": [self._tid] * len(self._at), "time_ns": self._times, "site": self._at},
            "modules": {
                "paths": paths,
                "classes": [type(module).__name__ for module in self._modules.values()],
                "tid": [self._tid] * len(spans),
                "start_ns": [span[0] for span in spans],
                "end_ns": [span[1] for span in spans],
                "path": [index[span[2]] for span in spans],
            },
        }


hide_from_dynamo(LineLog)


def drop_copied_variables() -> None:
    """Python 3.10 copies the variables of each function that it traces, which keeps their tensors alive.

    Never call this from inside a trace function: Python would then delete the variables themselves.
    """
    if sys.version_info.minor > 10 or sys.gettrace() is not None:
        return
    for frame, _ in walk_stack(sys._getframe()):
        code = frame.f_code
        if code.co_flags & inspect.CO_OPTIMIZED and is_user_file(code.co_filename):
            copies = frame.f_locals
            if sys.getrefcount(copies) == _OWN_REFERENCES:  # Otherwise the job keeps what locals() gave it.
                for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
                    copies.pop(name, None)


def source_line(file: str, line: int) -> str:
    return linecache.getline(file, line).strip()[:_MAX_SOURCE_LENGTH]

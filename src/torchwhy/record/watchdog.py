"""Gives the recorder a turn on the main thread in a job that calls none of its hooks.

The profiler belongs to the thread that started it, and signals belong to the job, so a timer thread asks
the interpreter to make the call between two bytecodes.
"""

from __future__ import annotations

import _thread
import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from traceback import walk_stack

from .hooks import can_switch_windows
from .patches import hide_from_dynamo
from .user_code import TORCH_FOLDER

_TICK_SECONDS = 0.02
_IDLE_SECONDS = 0.25
# Frames of torch that only wrap the user's own function.
_HARMLESS = tuple(
    TORCH_FOLDER + part.replace("/", os.sep)
    for part in ("utils/_contextlib.py", "amp/", "multiprocessing/", "distributed/elastic/")
)
_PendingCall = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
_add_pending_call = ctypes.PYFUNCTYPE(ctypes.c_int, _PendingCall, ctypes.c_void_p)(
    ("Py_AddPendingCall", ctypes.pythonapi)
)
_get_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
_set_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(("PyOS_setsig", ctypes.pythonapi))
# The interpreter may still hold the address of a callback after its watchdog has gone.
_callbacks: list[object] = []


class Watchdog:
    def __init__(self, on_tick: Callable[[bool, bool], None], is_due: Callable[[], bool]) -> None:
        """Call `on_tick` often while `is_due`, saying if an import is running and if windows can switch."""
        self._is_due: Callable[[], bool] = is_due
        self._on_tick: Callable[[bool, bool], None] | None = on_tick
        self._waiting = False
        self._callback = _PendingCall(self._tick)
        _callbacks.append(self._callback)
        # Not a threading.Thread, which the job could see, count or join.
        _thread.start_new_thread(self._run, ())

    def cancel(self) -> None:
        self._on_tick = None
        self._is_due = bool

    def _run(self) -> None:
        while self._on_tick is not None:
            time.sleep(_TICK_SECONDS if self._is_due() else _IDLE_SECONDS)
            if self._is_due() and not self._waiting:
                self._waiting = True
                if _add_pending_call(self._callback, None) != 0:
                    self._waiting = False

    def _tick(self, _: object) -> int:
        try:
            if self._on_tick is not None and can_switch_windows():
                files = [frame.f_code.co_filename for frame, _ in walk_stack(sys._getframe())]
                importing = any(file.startswith("<frozen importlib") for file in files)
                in_torch = any(file.startswith(TORCH_FOLDER) and not file.startswith(_HARMLESS) for file in files)
                self._on_tick(importing, not in_torch)
        except KeyboardInterrupt:  # ctypes would swallow it, so have it raised again in the job.
            _thread.start_new_thread(_interrupt_soon, ())
        self._waiting = False
        return 0


def wake_main_thread() -> None:
    """Waiting for a thread or a queue, it makes pending calls only if a signal interrupts the wait."""
    main = threading.main_thread().ident or 0
    frame = sys._current_frames().get(main)
    if sys.platform != "linux" or frame is None or frame.f_code.co_filename != threading.__file__:
        return
    # SIGURG is ignored by default, and goes on doing nothing. Python's own handlers can be set only on that thread.
    do_nothing = ctypes.cast(ctypes.CDLL(None).getpid, ctypes.c_void_p).value
    if _get_handler(signal.SIGURG) in (None, do_nothing):
        _set_handler(signal.SIGURG, do_nothing)
        signal.pthread_kill(main, signal.SIGURG)


def _interrupt_soon() -> None:
    time.sleep(0.001)
    _thread.interrupt_main()


hide_from_dynamo(Watchdog)

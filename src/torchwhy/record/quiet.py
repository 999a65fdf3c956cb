"""Keeps the profiler's chatter out of the job's output."""

from __future__ import annotations

import contextlib
import ctypes
import os
import warnings
from collections.abc import Iterator

import torch


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Kineto writes straight to the file descriptor, and its log level would outlast our windows."""
    try:
        saved = os.dup(2)
    except OSError:  # The job has closed it.
        yield
        return
    # Not catch_warnings, which would make the job repeat warnings that it has shown once already.
    filters = warnings.filters
    try:
        warnings.filters = [("ignore", None, Warning, None, 0)]
        with open(os.devnull, "wb") as null:
            os.dup2(null.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        warnings.filters = filters


def set_native_log_level(level: int) -> int | None:
    """Set the least severity that torch's C++ logs, and return the old one; None if this build hides it."""
    for name in ("FLAGS_caffe2_log_level", "_ZN3fLI17FLAGS_minloglevelE"):  # The second is glog's.
        with contextlib.suppress(OSError, ValueError):
            flag = ctypes.c_int.in_dll(ctypes.CDLL(torch._C.__file__), name)
            previous, flag.value = flag.value, level
            return previous
    return None

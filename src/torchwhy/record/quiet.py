"""Keeps the profiler's chatter out of the job's output."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import tempfile
import warnings
from collections.abc import Iterator

import torch

# Kineto's lines, then those of torch's C++ in its own format and in glog's.
_CHATTER = re.compile(
    rb"^(\[rank\d+\]:)?((STAGE|USDT|INFO|WARNING|ERROR):.*\.(cpp|h):\d+\]|\[?[IWE]\d+ .*\.(cpp|h):\d+\]"
    rb"|WARNING: Logging before InitGoogleLogging).*\n?",
    re.MULTILINE,
)


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    # Not catch_warnings, which would make the job repeat warnings that it has shown once already.
    filters = warnings.filters
    warnings.filters = [("ignore", None, Warning, None, 0)]
    try:
        with _filtered_stderr():
            yield
    finally:
        warnings.filters = filters


@contextlib.contextmanager
def _filtered_stderr() -> Iterator[None]:
    """Kineto writes straight to the descriptor. What the job's other threads write meanwhile is passed on."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # The job has closed stderr, or there is no room for a file.
            stderr = stack.enter_context(open(os.dup(2), "wb", buffering=0))
            held = stack.enter_context(tempfile.TemporaryFile(buffering=0))

            def restore() -> None:
                os.dup2(stderr.fileno(), 2)
                held.seek(0)
                with contextlib.suppress(OSError):
                    stderr.write(_CHATTER.sub(b"", held.read()))

            stack.callback(restore)
            os.dup2(held.fileno(), 2)
        yield


def set_native_log_level(level: int) -> int | None:
    """Set the least severity that torch's C++ logs, and return the old one; None if this build hides it."""
    for name in ("FLAGS_caffe2_log_level", "_ZN3fLI17FLAGS_minloglevelE"):  # The second is glog's.
        with contextlib.suppress(OSError, ValueError):
            flag = ctypes.c_int.in_dll(ctypes.CDLL(torch._C.__file__), name)
            previous, flag.value = flag.value, level
            return previous
    return None

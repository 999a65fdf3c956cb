"""Names a region of code in the trace."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch
from torch.compiler import is_dynamo_compiling

from .patches import hide_from_dynamo

P = ParamSpec("P")
R = TypeVar("R")


def label(name: str) -> Label:
    """A context manager and decorator. It costs little outside a window, and nothing in compiled code."""
    if is_dynamo_compiling():  # Dynamo can break a graph inside this context manager, but not inside ours.
        return contextlib.nullcontext()  # type: ignore[return-value]
    return Label(name)


class Label:
    def __init__(self, name: str) -> None:
        # Kineto writes quotes unescaped, and replaces a name that is not ASCII with "unknown".
        self._name = name.replace('"', "'").encode("ascii", "replace").decode()
        self._open: list[torch.autograd.profiler.record_function | None] = []

    def __enter__(self) -> None:
        if is_dynamo_compiling():
            return
        record = None
        if torch._C._autograd._profiler_enabled():
            # A window closes the labels of this class that are still open when it ends.
            record = torch.autograd.profiler.record_function(self._name)
            record.__enter__()
        self._open.append(record)

    def __exit__(self, *exception: object) -> None:
        if is_dynamo_compiling() or not self._open:
            return
        record = self._open.pop()
        if record is not None:
            record.__exit__(None, None, None)

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        name = self._name

        @functools.wraps(function)
        def labelled(*args: P.args, **kwargs: P.kwargs) -> R:
            if is_dynamo_compiling():
                return function(*args, **kwargs)
            with Label(name):
                return function(*args, **kwargs)

        return labelled


hide_from_dynamo(label, Label)

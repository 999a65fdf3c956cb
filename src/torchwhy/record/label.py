"""Names a region of code in the trace."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch
from torch.compiler import is_compiling

from .patches import hide_from_dynamo

P = ParamSpec("P")
R = TypeVar("R")


class label:
    """A context manager and decorator. It costs little outside a window, and nothing in compiled code."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._open: list[torch.autograd.profiler.record_function | None] = []

    def __enter__(self) -> None:
        if is_compiling():
            return
        record = None
        if torch.autograd._profiler_enabled():
            # Kineto writes quotes unescaped, and replaces a name that is not ASCII with "unknown".
            name = self.name.replace('"', "'").encode("ascii", "replace").decode()
            record = torch.autograd.profiler.record_function(name)
            record.__enter__()
        self._open.append(record)

    def __exit__(self, *exception: object) -> None:
        if is_compiling() or not self._open:
            return
        record = self._open.pop()
        if record is not None:
            record.__exit__(None, None, None)

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def labelled(*args: P.args, **kwargs: P.kwargs) -> R:
            if is_compiling():
                return function(*args, **kwargs)
            with label(self.name):
                return function(*args, **kwargs)

        return labelled


hide_from_dynamo(label)

"""Replacing attributes of torch in a way that can be undone and that torch.compile does not notice."""

from __future__ import annotations

import functools
import gc
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

import torch

_eval_frame: Any = torch._C._dynamo.eval_frame


class Patches:
    def __init__(self) -> None:
        self._applied: list[tuple[Any, str, Any, Any]] = []

    def __bool__(self) -> bool:
        return bool(self._applied)

    def replace(self, owner: Any, name: str, replacement: Callable[..., Any]) -> None:
        original = getattr(owner, name)
        hide_from_dynamo(replacement)
        setattr(owner, name, functools.update_wrapper(replacement, original))
        self._applied.append((owner, name, original, replacement))

    def undo(self) -> None:
        while self._applied:
            owner, name, original, replacement = self._applied.pop()
            # If someone has wrapped ours since, theirs stays; ours is inert once its session has ended.
            if getattr(owner, name) is replacement:
                setattr(owner, name, original)


def hide_from_dynamo(*owners: Any) -> None:
    """Keep Dynamo from compiling functions, or methods of classes, that may run in a compiled region."""
    for owner in owners:
        if isinstance(owner, FunctionType):
            _skip(owner.__code__)
        elif isinstance(owner, type):
            hide_from_dynamo(*(member for member in vars(owner).values() if isinstance(member, FunctionType)))


def _skip(code: CodeType) -> None:
    if hasattr(_eval_frame, "set_code_exec_strategy"):
        action = _eval_frame._FrameAction
        _eval_frame.set_code_exec_strategy(code, _eval_frame._FrameExecStrategy(action.SKIP, action.DEFAULT))
    else:
        _eval_frame.skip_code(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            _skip(constant)


def in_compiled_region() -> bool:
    callback = _eval_frame.set_eval_frame(None)
    _eval_frame.set_eval_frame(callback)
    return callback is not None


def call_uncompiled(function: Callable[..., None], *args: Any) -> None:
    """Hiding a function does not hide those that it calls, and Dynamo would compile the standard library's."""
    callback = _eval_frame.set_eval_frame(None)
    try:
        function(*args)
    finally:
        _eval_frame.set_eval_frame(callback)


def uses_compile() -> bool:
    """Whether Dynamo has compiled anything, or something that torch.compile returned is alive."""
    if "torch._dynamo.eval_frame" not in sys.modules:
        return False
    dynamo: Any = torch._dynamo
    return bool(dynamo.utils.orig_code_map.values or instances_of(dynamo.eval_frame.OptimizeContext))


def family_of(cls: type) -> Iterator[type]:
    yield cls
    subclass: type
    for subclass in cls.__subclasses__():
        yield from family_of(subclass)


def instances_of(cls: type) -> list[Any]:
    """Live instances, from one pass over the heap, so that making them need not be patched or slowed."""
    family = set(family_of(cls))
    return [found for found in gc.get_referrers(*family) if type(found) in family]


hide_from_dynamo(in_compiled_region, call_uncompiled)

"""Stands between the job and its outermost modules, to change how they are called and see what they return."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.compiler import is_dynamo_compiling
from torch.utils._pytree import tree_map_only

from ..facts import Modes
from ..hooks import can_switch_windows
from ..patches import Patches, hide_from_dynamo, uses_compile
from .changes import set_backends
from .sites import Sites

_AROUND_EACH_CALL = {"compile", "inference-mode", "autocast", "channels-last"}


class Models:
    def __init__(
        self, changes: dict[str, Any], sites: Sites, modes: Modes, on_call: Callable[[Any, Any], None]
    ) -> None:
        self.pid = os.getpid()
        self.has_convolutions = False
        self._changes = changes
        self._sites = sites
        self._modes = modes
        self._on_call = on_call
        self._is_first_call = False
        self._patches = Patches()
        self.is_busy = False  # Inside a model, or a loader: its transforms may as well run in a worker.
        self._is_model: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()
        self._compiled: dict[Any, Any] = {}

    def install(self) -> None:
        models = self
        call_module: Any = torch.nn.Module._call_impl

        # Not __call__, which the hooks that find steps replace.
        def call(self: Any, *args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling():
                return call_module(self, *args, **kwargs)
            if models._is_first_call:  # Accelerate, for one, switches autocast on inside the model's forward.
                models._modes.sample()
            if models.is_busy or not models._is_outermost_model(self):
                return call_module(self, *args, **kwargs)
            models.is_busy = True
            try:
                result = models._call_changed(self, call_module, args, kwargs)
            finally:
                models.is_busy = models._is_first_call = False
            models._on_call((args, kwargs), result)
            return result

        self._patches.replace(torch.nn.Module, "_call_impl", call)

    def step_aside(self) -> None:
        """Stop slowing every module's call, unless a change needs that or compiled code may have seen it."""
        if not _AROUND_EACH_CALL & self._changes.keys() and not uses_compile():
            self._patches.undo()

    def _is_outermost_model(self, module: Any) -> bool:
        if os.getpid() != self.pid or type(module).__hash__ is None or not can_switch_windows():
            return False
        if module not in self._is_model:
            self._is_model[module] = self._meet(module)
        return self._is_model[module]

    def _meet(self, module: Any) -> bool:
        parameters = list(module.parameters())
        # Losses and transforms from libraries are not the model, but a user's own module may have no weights.
        if not parameters and type(module).__module__.startswith(("torch.nn.modules.loss", "torchvision.")):
            return False
        if not parameters and any(self._is_model.values()):
            return False
        self._is_first_call = True
        self._sites.note("model", module)
        self.has_convolutions |= any(not torch.nn.parameter.is_lazy(p) and p.dim() == 4 for p in parameters)
        set_backends(self._changes)
        if "channels-last" in self._changes:
            module.to(memory_format=torch.channels_last)
        if "compile" in self._changes:
            self._compiled[module] = torch.compile(module, mode=self._changes["compile"])
        return True

    def _call_changed(self, module: Any, call_module: Any, args: Any, kwargs: Any) -> Any:
        call = self._compiled.get(module, functools.partial(call_module, module))
        with torch.inference_mode() if "inference-mode" in self._changes else contextlib.nullcontext():
            if "autocast" not in self._changes:
                return call(*args, **kwargs)
            device_type, dtype = "cuda" if torch.cuda.is_initialized() else "cpu", torch.bfloat16
            with torch.autocast(device_type, dtype):
                result = call(*args, **kwargs)
            # By hand, the loss would be inside the block too, where it is computed in float32.
            return tree_map_only(torch.Tensor, lambda out: out.float() if out.dtype is dtype else out, result)


hide_from_dynamo(Models)

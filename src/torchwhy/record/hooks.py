"""Reports the returns that can end a step: of an optimizer, an outermost module, or a compiled function.

torch's global hooks are avoided: they run inside the optimizer's label, and Dynamo traces into them.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import FrameType, FunctionType
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from .anchors import Anchor, Priority
from .census import gradients_of
from .facts import Facts
from .module_paths import class_name
from .patches import Patches, family_of, hide_from_dynamo, in_compiled_region, uses_compile

# Called with the caller's identity, its priority, the kind of step source, and its name.
OnReturn = Callable[[object, Priority, str, str], None]

_STEP_WRAPPER = torch.optim.Optimizer.profile_hook_step(lambda: None).__code__
_FRAMES_BETWEEN_NESTED_STEPS = 6
_MAX_KNOWN_MODULES = 1000
_CALLS_BEFORE_BACKWARD = 16


class StepHooks:
    def __init__(
        self, anchor: Anchor, on_return: OnReturn, on_error: Callable[[Exception], None], facts: Facts
    ) -> None:
        self.listening = True
        self.patches = Patches()
        self._requests = facts.requests
        self._lap = anchor.lap
        self._on_return = on_return
        self._on_error = on_error
        self._facts = facts
        self._module_patch, self._label_patch = Patches(), Patches()
        # True inside an outermost call, and for good once modules no longer matter.
        self._pass_through = False
        self._modules_matter = True
        self._known_modules: dict[int, tuple[Priority, str]] = {}
        self._optimizer_made = self._temporary = self._backward_seen = False
        self._calls_with_grad = 0

    def install(self, temporary: bool) -> None:
        self._temporary = temporary
        self._hook_optimizers()
        self._hook_compile()
        if not (temporary and uses_compile()):  # See ignore_modules.
            self._hook_modules()

    def ignore_modules(self) -> None:
        self._modules_matter, self._pass_through = False, True
        # Compiled code can guard on Module.__call__, and would be compiled again if that changed.
        if self._module_patch and not uses_compile():
            self._unhook_modules()

    def mute(self) -> None:
        self.listening = self._modules_matter = False
        self._pass_through = True
        self._label_patch.undo()
        self._requests.stop(forget=False)

    def undo(self) -> None:
        self.mute()
        self.patches.undo()
        self._requests.patches.undo()
        self._unhook_modules()

    def _report(self, returned: Callable[[Any], None], subject: Any) -> None:
        try:
            if self.listening and can_switch_windows():
                returned(subject)
        except Exception as error:
            self._on_error(error)

    def _hook_optimizers(self) -> None:
        """Watch the label that torch puts round every step.

        Unlike `step` itself it cannot be captured by a scheduler, and Dynamo never traces into it.
        """
        label = torch.autograd.profiler.record_function
        close_label: Any = label.__exit__
        caller = sys._getframe

        def close(record: Any, *exception: Any, **named: Any) -> Any:
            result = close_label(record, *exception, **named)
            if self.listening and caller(1).f_code is step_wrapper and exception[0] is None:
                self._label_closed(caller(1))
            return result

        # TorchScript compiles this method from the original's source, and looks names up in its globals.
        step_wrapper = _STEP_WRAPPER
        replacement = FunctionType(close.__code__, close_label.__globals__, closure=close.__closure__)
        self._label_patch.replace(label, "__exit__", replacement)

    def _label_closed(self, frame: FrameType) -> None:
        outer = frame.f_back
        for _ in range(_FRAMES_BETWEEN_NESTED_STEPS):
            if outer is None:
                break
            if outer.f_code is _STEP_WRAPPER:  # A subclass or a wrapper is still stepping.
                return
            outer = outer.f_back
        optimizer = frame.f_locals["self"]
        if not self._lap(id(optimizer)):
            self._report(self._optimizer_returned, optimizer)

    def _optimizer_returned(self, optimizer: Any) -> None:
        self._facts.optimizers[id(optimizer)] = optimizer
        self._on_return(id(optimizer), Priority.OPTIMIZER, "optimizer", type(optimizer).__name__)

    def _hook_modules(self) -> None:
        hooks, requests = self, self._requests

        # Does the work of Module.__call__ rather than wrap it: a further frame would slow tiny modules.
        def call(self: Any, *args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling() or hooks._pass_through:
                if self._compiled_call_impl is not None:
                    return self._compiled_call_impl(*args, **kwargs)
                return self._call_impl(*args, **kwargs)
            hooks._pass_through = True
            try:
                if requests.watching:
                    hooks._report(requests.before_call, (self, args, kwargs))
                if self._compiled_call_impl is not None:
                    result = self._compiled_call_impl(*args, **kwargs)
                else:
                    result = self._call_impl(*args, **kwargs)
            finally:
                hooks._pass_through = not hooks._modules_matter
            if not hooks._lap(id(self)):
                hooks._report(hooks._module_returned, self)
            return result

        original = getattr(torch.nn.Module, "_wrapped_call_impl", None)
        if torch.nn.Module.__call__ is original:
            self._module_patch.replace(torch.nn.Module, "__call__", call)

    def _unhook_modules(self) -> None:
        ours = torch.nn.Module.__call__
        self._module_patch.undo()
        # Dynamo remembers Module.__call__ when it is imported, which may have happened meanwhile.
        for name in ("torch._dynamo.utils", "torch._dynamo.variables.nn_module"):
            dynamo: Any = sys.modules.get(name)
            if getattr(dynamo, "unpatched_nn_module_call", None) is ours:
                dynamo.unpatched_nn_module_call = torch.nn.Module.__call__

    def _module_returned(self, module: Any) -> None:
        priority, name = self._known_modules.get(id(module)) or self._meet(module)
        if self._optimizer_made and (priority is Priority.PLAIN_MODULE or self._is_training(module)):
            # Part of a training step, which the optimizer will end, however many batches it accumulates.
            self._on_return(None, priority, "", "")
        else:
            self._on_return(id(module), priority, "module", name)

    def _is_training(self, model: Any) -> bool:
        """Autograd is on, and a backward pass has come or may yet. Evaluation often forgets no_grad."""
        if not torch.is_grad_enabled():
            return False
        self._calls_with_grad += 1
        if self._calls_with_grad % _CALLS_BEFORE_BACKWARD == 0 and not self._backward_seen:
            models = list(self._facts.models.values())
            self._backward_seen = any(gradients_of(each.parameters()) for each in (model, *models))
        return self._backward_seen or self._calls_with_grad < _CALLS_BEFORE_BACKWARD

    def _meet(self, module: Any) -> tuple[Priority, str]:
        if len(self._known_modules) >= _MAX_KNOWN_MODULES:
            self._known_modules.clear()
        self._optimizer_made = self._optimizer_made or self.any_optimizer_made()
        priority = Priority.PLAIN_MODULE
        if next(torch.nn.Module.parameters(module), None) is not None:
            priority = Priority.MODEL
            self._facts.models[id(module)] = module
            self._facts.modes.sample()
        known = self._known_modules[id(module)] = priority, class_name(module)
        return known

    def any_optimizer_made(self) -> bool:
        # A class is marked when its first instance is made. In a notebook, that may have been long ago.
        if self._temporary:
            return False
        return any(hasattr(cls.step, "hooked") for cls in family_of(torch.optim.Optimizer))  # type: ignore[attr-defined]

    def _hook_compile(self) -> None:
        torch_compile: Any = torch.compile

        def compile_and_watch(*args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling():
                return torch_compile(*args, **kwargs)
            if self._temporary:
                self._unhook_modules()
            compiled = torch_compile(*args, **kwargs)
            # Compiled modules are seen by the module hook; decorators come back here with their function.
            if isinstance(compiled, FunctionType) and hasattr(compiled, "_torchdynamo_orig_callable"):
                return self._watch_compiled(compiled)
            return compiled

        self.patches.replace(torch, "compile", compile_and_watch)

    def _compiled_returned(self, compiled: Any) -> None:
        owner = getattr(compiled._torchdynamo_orig_callable, "__self__", None)
        name = class_name(owner) if isinstance(owner, torch.nn.Module) else compiled.__name__
        self._on_return(id(compiled), Priority.MODEL, "compiled", name)

    def _watch_compiled(self, compiled: Any) -> Any:
        @functools.wraps(compiled)
        def call(*args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling() or self._pass_through:
                return compiled(*args, **kwargs)
            self._pass_through = True
            try:
                if self._requests.watching:
                    self._report(self._requests.before_call, (None, args, kwargs))
                result = compiled(*args, **kwargs)
            finally:
                self._pass_through = not self._modules_matter
            if not self._lap(id(compiled)):
                self._report(self._compiled_returned, compiled)
            return result

        # Dynamo unwraps a function that is compiled twice only if this matches.
        call._torchdynamo_wrapper_id = id(call)  # type: ignore[attr-defined]
        hide_from_dynamo(call)
        return call


def can_switch_windows() -> bool:
    """False inside compiled code, a backward pass, tracing, or the capture of a CUDA graph."""
    return not (
        in_compiled_region()
        or torch._C._current_graph_task_id() != -1
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_tracing()
        or torch.compiler.is_compiling()
        or (torch.cuda._initialized and torch.cuda.is_current_stream_capturing())
    )


hide_from_dynamo(Anchor, StepHooks, can_switch_windows)

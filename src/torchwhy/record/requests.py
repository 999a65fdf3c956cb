"""Times the calls of a language model that generates: one request is a prefill, and then a pass for each token.

A request begins with transformers' `generate`, or in a hand-written loop where the input stops being either one
token or one token longer.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from time import time_ns
from traceback import walk_stack
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from . import device
from .patches import Patches, hide_from_dynamo, in_compiled_region

_GENERATION = "transformers.generation.utils"
_INPUTS = ("decoder_input_ids", "input_ids", "inputs_embeds")
_TOKEN_DTYPES = (torch.int64, torch.int32)
_MIN_PASSES = 4
_MAX_PLAIN_CALLS = 12  # of a model that has not generated anything
_MAX_PASSES = 20_000


@dataclass
class Request:
    start_ns: int
    batch: int = 0
    encoded: int = 0  # the tokens that an encoder was given
    lengths: list[int] = field(default_factory=list)  # the tokens of one sequence that each pass was given
    pass_ns: list[int] = field(default_factory=list)  # from each pass to the next, without the recorder's own time
    profiled: list[bool] = field(default_factory=list)
    whole: bool = False
    padding: float | None = None
    chunk_starts_ns: list[int] = field(default_factory=list)  # of a prompt's further parts, if it is given in several


class Requests:
    def __init__(self) -> None:
        self.patches = Patches()
        self.watching = self.generating = False
        self.own_ns = 0  # The session adds what it spends.
        self._log: list[Request] = []
        self._generator: Any = None  # The model whose `generate` is running.
        self._passes = self._began_ns = self._whole_length = 0
        self._began_profiled = self._stopped = False

    def watch(self, on_start: Callable[[], None], is_profiling: Callable[[], bool]) -> None:
        self.watching, self._on_start, self._is_profiling = True, on_start, is_profiling

    def stop(self, forget: bool) -> None:
        self.watching, self._stopped = False, True
        self.generating &= not forget

    @property
    def timed_prefills(self) -> int:
        return sum(request.profiled[:1] == [False] for request in self._log[1:])

    def to_json(self) -> list[dict[str, Any]]:
        return [asdict(request) for request in self._log if request.lengths] if self.generating else []

    def before_call(self, call: tuple[Any, tuple[Any, ...], dict[str, Any]]) -> None:
        """An outermost module is about to run, or with no module, a compiled function."""
        module, args, kwargs = call
        if not self.patches and _GENERATION in sys.modules:
            self._watch_generate()
        method = _generation_method() if self.patches else ""
        if method == "_assisted_decoding":  # A pass checks several guessed tokens.
            self.stop(forget=True)
            return
        shape = _token_shape(args, kwargs)
        if self._generator is not None and module is not None and module is not self._generator:
            self._log[-1].encoded = shape[1] if shape else 0  # An encoder, which is part of the prefill.
            return
        if shape is None:
            self._count_plain_call()
            return
        if method.startswith("_prefill") and self._in_prefill():  # A further chunk of the prompt.
            self._log[-1].lengths[0] += shape[1]
            self._log[-1].chunk_starts_ns.append(time_ns())
            return
        whole, self._whole_length = self._whole_length, shape[2]
        if self._generator is None and not self._continues(shape[0], shape[1], grew=shape[2] == whole + 1):
            self._begin()
            self._count_plain_call()
        elif self._log[-1].lengths:
            self._end_pass(fence=len(self._log[-1].lengths) == 1)
        request = self._log[-1]
        request.batch = shape[0]
        request.lengths.append(shape[1])
        self.generating |= len(request.lengths) >= (_MIN_PASSES if self._generator is None else 2)
        if self.generating:
            self._passes += 1
            self.watching &= self._passes < _MAX_PASSES

    def _in_prefill(self) -> bool:
        return bool(self._log) and not self._log[-1].whole and len(self._log[-1].lengths) == 1

    def _count_plain_call(self) -> None:
        if not self.generating:
            self._passes += 1
            self.watching &= self._passes < _MAX_PLAIN_CALLS

    def _continues(self, batch: int, length: int, grew: bool) -> bool:
        last = self._log[-1] if self._log else None
        if last is None or last.whole or last.batch != batch or not last.lengths:
            return False
        first, latest = last.lengths[0], last.lengths[-1]
        return grew or length == latest + 1 or (length == 1 and first > 1)

    def _begin(self) -> None:
        if self._log:
            self._log[-1].whole = True
        if self.generating:
            device.fence()
            self._on_start()
        self._log.append(Request(time_ns()))
        self._began_ns, self._began_profiled = time_ns() - self.own_ns, self._is_profiling()

    def _end_pass(self, fence: bool) -> None:
        if fence and self.generating:
            device.fence()
        now, profiled = time_ns() - self.own_ns, self._is_profiling()
        self._log[-1].pass_ns.append(max(now - self._began_ns, 1))
        self._log[-1].profiled.append(self._began_profiled or profiled)
        self._began_ns, self._began_profiled = now, profiled

    def _watch_generate(self) -> None:
        mixin = sys.modules[_GENERATION].GenerationMixin
        original = mixin.generate

        def generate(model: Any, /, *args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling() or self._stopped or in_compiled_region():
                return original(model, *args, **kwargs)
            if self._generator is not None:  # A draft model or a second thread: passes are no longer tokens.
                self.stop(forget=True)
                return original(model, *args, **kwargs)
            self.watching, self._generator = self._passes < _MAX_PASSES, model
            try:
                if self.watching:
                    self._begin()
                result = original(model, *args, **kwargs)
                if self.watching:
                    self._finish(getattr(result, "sequences", result), model, kwargs)
                return result
            finally:
                self._generator = None

        self.patches.replace(mixin, "generate", generate)

    def _finish(self, sequences: Any, model: Any, options: dict[str, Any]) -> None:
        request = self._log[-1]
        request.whole = True
        if request.lengths:
            self._end_pass(fence=True)
        if isinstance(sequences, torch.Tensor) and sequences.dim() == 2:
            request.batch = len(sequences)  # Beams are not output.
            if not self._is_profiling():
                with contextlib.suppress(Exception):
                    request.padding = _padding(sequences[:, -len(request.lengths) :].tolist(), model, options)


def _generation_method() -> str:
    """The innermost running method of transformers' generation, if any."""
    stack = walk_stack(sys._getframe())
    return next((frame.f_code.co_name for frame, _ in stack if frame.f_globals.get("__name__") == _GENERATION), "")


def _padding(answers: list[list[int]], model: Any, options: dict[str, Any]) -> float:
    """The share of the new tokens that only fill up sequences which had ended."""
    configured = getattr(options.get("generation_config"), "eos_token_id", None)
    ends = options.get("eos_token_id", model.generation_config.eos_token_id if configured is None else configured)
    ends = ends if isinstance(ends, list) else [ends]
    real = sum(next((n + 1 for n, token in enumerate(answer) if token in ends), len(answer)) for answer in answers)
    return 1 - real / sum(map(len, answers))


def _token_shape(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[int, int, int] | None:
    """The batch, the length, and the length of the text that this was cropped from to fit the model's context."""
    named = (each for name in _INPUTS if isinstance(each := kwargs.get(name), torch.Tensor) and each.dim() >= 2)
    positional = (each for each in args[:2] if isinstance(each, torch.Tensor) and each.dtype in _TOKEN_DTYPES)
    tokens = next(named, None)
    if tokens is None and ((tokens := next(positional, None)) is None or tokens.dim() != 2):
        return None
    if tokens.is_nested or tokens.layout is not torch.strided:
        return None
    return tokens.shape[0], tokens.shape[1], tokens.stride(0) if tokens.dim() == 2 else tokens.shape[1]


hide_from_dynamo(Request, Requests, _token_shape)

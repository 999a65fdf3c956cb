"""Samples what the job computes, so that two runs can be compared: its losses, and its model's inputs and outputs."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from ..hooks import can_switch_windows
from ..patches import Patches, hide_from_dynamo

SAMPLED_STEPS = 10
_MAX_LOSS_STEPS = 1024
_MAX_CALLS = 4  # per step
_MAX_TENSORS = 3  # per call
_VALUES = 48  # per tensor
_STRIDE = 1_000_003  # A prime, so that the values come from every row and column.


class Results:
    """Values stay on their device until the run is over: reading them would make the host wait."""

    def __init__(self) -> None:
        self._steps: list[dict[str, list[torch.Tensor]]] = [{}]
        self._random: dict[int, int] = {}
        self._calls = 0
        self._rows = 0
        self._first_shape: tuple[int, ...] | None = None
        self.rows_per_step: list[int] = []
        self.saw_backward = False

    def install(self) -> None:
        backward = torch.autograd.backward

        def note_and_backward(tensors: Any, *args: Any, **kwargs: Any) -> Any:
            if not is_dynamo_compiling():
                self.saw_backward = True
                is_loss = isinstance(tensors, torch.Tensor) and tensors.numel() == 1
                if is_loss and len(self._steps) <= _MAX_LOSS_STEPS and can_switch_windows():
                    self._steps[-1].setdefault("loss", []).append(tensors.detach().clone())
            return backward(tensors, *args, **kwargs)

        Patches().replace(torch.autograd, "backward", note_and_backward)

    def on_call(self, inputs: Any, outputs: Any) -> None:
        if len(self._steps) > SAMPLED_STEPS:
            return
        self._calls += 1
        with contextlib.suppress(Exception):  # Sparse, nested, sharded or fake: not every tensor can be sampled.
            shape = next((tuple(tensor.shape) for tensor in _tensors(inputs) if tensor.dim()), None)
            self._first_shape = self._first_shape or shape
            if shape and shape == self._first_shape:  # Again in the same step, if batches are accumulated.
                self._rows += shape[0]
            for kind, value in (("input", inputs), ("output", outputs)):
                if self._calls <= _MAX_CALLS:
                    samples = map(_sample, itertools.islice(_tensors(value), _MAX_TENSORS))
                    self._steps[-1].setdefault(kind, []).extend(samples)

    def end_step(self) -> None:
        step = len(self._steps) - 1
        if step >= _MAX_LOSS_STEPS:
            return
        if step < SAMPLED_STEPS:
            self.rows_per_step.append(self._rows)
            self._calls, self._rows, self._first_shape = 0, 0, None
        if step < SAMPLED_STEPS or step % 8 == 0:
            self._random[step] = _random_state()
        self._steps.append({})

    def start_over(self) -> None:
        """What was counted so far were not the job's steps. The call that has just ended was the first."""
        self._steps, self._random, self.rows_per_step = self._steps[-1:], {}, []

    def to_json(self) -> dict[str, Any]:
        steps = self._steps[:-1]
        dtypes = {tensor.dtype for step in steps[:SAMPLED_STEPS] for tensor in step.get("output", [])}
        return {
            "steps": [{kind: list(map(_numbers, tensors)) for kind, tensors in step.items()} for step in steps],
            "random": self._random,
            "epsilon": max((torch.finfo(dtype).eps for dtype in dtypes if dtype.is_floating_point), default=0.0),
        }


def _tensors(value: Any, depth: int = 0) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        if value.numel():
            yield value
    elif depth < 4:
        if hasattr(value, "__dataclass_fields__") and not isinstance(value, Mapping):
            value = vars(value)
        if isinstance(value, Mapping | list | tuple):
            for item in itertools.islice(value.values() if isinstance(value, Mapping) else value, 16):
                yield from _tensors(item, depth + 1)


def batch_rows(batch: Any) -> int:
    return next((len(tensor) for tensor in _tensors(batch) if tensor.dim()), 0)


def _sample(tensor: torch.Tensor) -> torch.Tensor:
    positions = torch.arange(min(_VALUES, tensor.numel()), device=tensor.device) * _STRIDE % tensor.numel()
    return torch.take(tensor.detach(), positions)


def _numbers(tensor: torch.Tensor) -> list[float | None]:
    """None stands for a value that is not finite, which JSON cannot hold."""
    try:
        values = (tensor.abs() if tensor.is_complex() else tensor).cpu().double().flatten().tolist()
    except Exception:
        return []
    return [value if value - value == 0 else None for value in values]


def _random_state() -> int:
    states = [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else [])]
    return zlib.crc32(b"".join(ctypes.string_at(state.data_ptr(), state.numel()) for state in states))


hide_from_dynamo(Results, _tensors, batch_rows)

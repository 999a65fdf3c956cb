"""When the job dies for want of memory, writes down what held it. Its traceback keeps all of that alive."""

from __future__ import annotations

import contextlib
import functools
import re
import sys
import traceback
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

import torch

from . import census, device
from .lines import source_line
from .part import write_json
from .user_code import is_user_file

_MESSAGE = re.compile(r"out of memory|can't allocate memory|not enough memory", re.IGNORECASE)
_REQUEST = re.compile(r"[Tt]ried to allocate (\d+(?:\.\d+)?) ?(bytes|[KMGT]i?B)")
_DEVICE = re.compile(r"\bGPU (\d+)")
_MAX_VARIABLES = 5
_MAX_DEPTH = 4
_MAX_OBJECTS = 500_000


def report_if_fatal(run_folder: Path, rank: int) -> None:
    error = _fatal_error()
    if error is not None:
        with contextlib.suppress(Exception):  # The job's own traceback has been printed, and must stay the last word.
            write_json(run_folder / f"rank{rank}.out-of-memory.json", _describe(error))


def _fatal_error() -> BaseException | None:
    error: BaseException | None = getattr(sys, "last_value", None)
    for _ in range(_MAX_DEPTH):
        if isinstance(error, (MemoryError, torch.cuda.OutOfMemoryError)):
            return error
        if isinstance(error, RuntimeError) and _MESSAGE.search(str(error)):
            return error
        error = error and error.__cause__
    return None


def _describe(error: BaseException) -> dict[str, Any]:
    stack = [each for each in traceback.walk_tb(error.__traceback__) if is_user_file(each[0].f_code.co_filename)]
    index, message = _failed_device(error), str(error)
    by_use = census.tensors_by_use()
    others = by_use.pop("other")
    by_use |= {"activations": list(_with_graphs(t for t in others if t.grad_fn is not None)), "other": others}
    uses: Counter[str] = Counter()
    for storage, (size, use) in census.classify(by_use).items():
        uses[use] += size * (storage.device == index)
    report: dict[str, Any] = {"uses": +uses, "variables": _variables([frame for frame, _ in stack], index)}
    if request := _REQUEST.search(message):
        report["requested_bytes"] = int(float(request[1]) * 1024 ** "bKMGT".index(request[2][0]))
    if stack:
        file, line = stack[-1][0].f_code.co_filename, stack[-1][1]
        report["site"] = {"file": file, "line": line, "source": source_line(file, line)}
    if index != census.HOST:
        report["device"] = index
        with contextlib.suppress(Exception):
            report["allocated_bytes"] = torch.cuda.memory_allocated(index)
            report["reserved_bytes"] = torch.cuda.memory_reserved(index)
            report["free_bytes"] = torch.cuda.mem_get_info(index)[0]
    return report


def _failed_device(error: BaseException) -> int:
    used = device.used_devices()
    if not used or isinstance(error, MemoryError) or "CPUAllocator" in str(error):
        return census.HOST
    named = _DEVICE.search(str(error))
    return int(named[1]) if named and int(named[1]) in used else torch.cuda.current_device()


def _with_graphs(tensors: Iterable[torch.Tensor]) -> Iterator[torch.Tensor]:
    """These tensors, and those that autograd has saved for their backward pass."""
    pending: list[Any] = []
    for tensor in tensors:
        yield tensor
        pending.append(tensor.grad_fn)
    seen: set[Any] = {None}
    while pending and len(seen) < _MAX_OBJECTS:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
            yield from _saved_by(node)


@functools.cache
def _saved_names(kind: type) -> list[str]:
    return [name for name in dir(kind) if name.startswith("_raw_saved_")]


def _saved_by(node: Any) -> Iterator[torch.Tensor]:
    for name in _saved_names(type(node)):  # type: ignore[arg-type]
        with contextlib.suppress(Exception):  # A backward pass has freed it already.
            # Unpacking through a hook would compute a checkpointed tensor again.
            if getattr(getattr(node, name), "unpack_hook", None) is None:
                saved = getattr(node, "saved_tensors" if name.endswith("_tensors") else name.removeprefix("_raw"))
                yield from (each for each in (saved if isinstance(saved, tuple) else [saved]) if each is not None)


def _variables(frames: list[FrameType], index: int) -> list[dict[str, Any]]:
    """The user's variables that hold the most. What several of them hold counts for the largest."""
    named = {name: value for frame in frames for name, value in {**frame.f_globals, **frame.f_locals}.items()}
    held = {name: census.sizes_of(_with_graphs(_tensors_in(value))) for name, value in named.items()}
    shared = census.sizes_of(census.tensors_by_use()["parameters"]).keys()
    for name, sizes in held.items():
        # Every graph leads to the parameters, which are the model's.
        owns = isinstance(named[name], (torch.nn.Module, torch.nn.Parameter))
        held[name] = {key: n for key, n in sizes.items() if key.device == index and (owns or key not in shared)}
    found, counted = [], set[census.Storage]()
    for name in sorted(held, key=lambda name: (-sum(held[name].values()), name == "self")):
        if size := sum(size for storage, size in held[name].items() if storage not in counted):
            found.append({"name": name, "holds": _kind_of(named[name]), "bytes": size})
        counted |= held[name].keys()
    return sorted(found, key=lambda each: -each["bytes"])[:_MAX_VARIABLES]  # type: ignore[operator]


def _tensors_in(value: Any) -> Iterator[torch.Tensor]:
    pending, seen = deque([(value, 0)]), set[int]()
    while pending and len(seen) < _MAX_OBJECTS:
        value, depth = pending.popleft()
        if id(value) in seen or depth > _MAX_DEPTH:
            continue
        seen.add(id(value))
        kind, inner = type(value), ()  # type: type, Iterable[Any]
        if issubclass(kind, torch.Tensor):
            yield value
        elif issubclass(kind, torch.optim.Optimizer):
            yield from census.state_of(value)
        elif issubclass(kind, torch.nn.Module):
            yield from (*value.parameters(), *value.buffers(), *census.gradients_of(value.parameters()))
            inner = [part for module in value.modules() for name, part in vars(module).items() if name != "_modules"]
        elif issubclass(kind, (list, tuple, set, deque, dict)):
            inner = dict.values(value) if issubclass(kind, dict) else value
        elif not issubclass(kind, (type, ModuleType)):
            with contextlib.suppress(Exception):
                inner = list(object.__getattribute__(value, "__dict__").values())
        pending += [(each, depth + 1) for each in inner]


def _kind_of(value: Any) -> str:
    kind = type(value).__name__
    if isinstance(value, torch.Tensor):
        kind = f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    elif isinstance(value, (list, tuple, set, deque, dict)):
        kind = f"{kind} of {len(value):,}"
    keeps_graph = not isinstance(value, torch.nn.Module) and any(t.grad_fn is not None for t in _tensors_in(value))
    return f"{kind}, with autograd's graph" if keeps_graph else kind

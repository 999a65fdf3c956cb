"""Counts the tensors that are alive, by what they are for. The profiler sees only those made while it runs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch

from .patches import instances_of

_MAX_TENSORS = 200_000
_MAX_LISTED = 20_000
HOST = -1

Census = list[tuple[int, int, int, str]]


class Storage(NamedTuple):
    device: int
    address: int


def sizes_of(tensors: Iterable[Any]) -> dict[Storage, int]:
    """Views of one storage count once. Asking for the storage itself would change its use count."""
    sizes: dict[Storage, int] = {}
    with torch._C.DisableTorchFunction():
        for tensor in tensors:
            with contextlib.suppress(Exception):  # It is fake, sparse, or not materialised yet.
                tensor = tensor.__dict__.get("_local_tensor", tensor)
                tensor = tensor if tensor._base is None else tensor._base
                is_wrapper = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
                if is_wrapper or tensor.is_meta or not tensor.numel():
                    continue
                item, offset = tensor.element_size(), tensor.storage_offset()
                reach = offset + 1 + sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
                storage = Storage(HOST if tensor.is_cpu else tensor.get_device(), tensor.data_ptr() - offset * item)
                if storage.address > 0:  # FSDP frees a storage and leaves its tensors their shapes.
                    sizes[storage] = max(sizes.get(storage, 0), reach * item)
    return sizes


def state_of(optimizer: torch.optim.Optimizer) -> Iterator[torch.Tensor]:
    for state in getattr(optimizer, "state", {}).values():
        values = state.values() if isinstance(state, dict) else [state]
        yield from (value for value in values if isinstance(value, torch.Tensor))


def gradients_of(parameters: Iterable[torch.Tensor]) -> list[torch.Tensor]:
    with torch._C.DisableTorchFunction():
        return [each.grad for each in parameters if each.is_leaf and each.grad is not None]


def tensors_by_use() -> dict[str, list[Any]]:
    """Where a storage has several uses, the first of these counts."""
    tensors, optimizers = instances_of(torch.Tensor), instances_of(torch.optim.Optimizer)
    parameters: list[Any] = [tensor for tensor in tensors if isinstance(tensor, torch.nn.Parameter)]
    parameters += [p for each in optimizers for group in getattr(each, "param_groups", ()) for p in group["params"]]
    return {
        "parameters": parameters,
        "gradients": gradients_of(parameters),
        "optimizer_state": [tensor for optimizer in optimizers for tensor in state_of(optimizer)],
        "other": tensors[:_MAX_TENSORS],
    }


def classify(by_use: dict[str, list[Any]]) -> dict[Storage, tuple[int, str]]:
    found: dict[Storage, tuple[int, str]] = {}
    for use, tensors in by_use.items():
        for storage, size in sizes_of(tensors).items():
            known, first_use = found.get(storage, (0, use))
            found[storage] = max(known, size), first_use
    return found


def take_census() -> Census:
    """Address, bytes, device and use of each storage. The smallest of very many are summed under address 0."""
    rows = sorted(
        ((storage.address, size, storage.device, use) for storage, (size, use) in classify(tensors_by_use()).items()),
        key=lambda row: -row[1],
    )
    return rows[:_MAX_LISTED] + summed(rows[_MAX_LISTED:])


def summed(rows: Census) -> Census:
    totals: dict[tuple[int, str], int] = {}
    for _, size, device, use in rows:
        totals[device, use] = totals.get((device, use), 0) + size
    return [(0, size, device, use) for (device, use), size in totals.items()]

"""What a trace does not say about the job, and the advice depends on."""

from __future__ import annotations

import contextlib
import os
import platform
import sys
from collections import Counter
from collections.abc import Iterable
from typing import Any
from weakref import WeakValueDictionary

import torch

from . import device
from .census import state_of
from .contention import core_count
from .loaders import Loaders
from .patches import hide_from_dynamo
from .requests import Requests

_MAX_REASONS = 20
_MAX_REASON_LENGTH = 300


class Modes:
    """Whether each mode was on in any module call that was sampled; None before the first."""

    def __init__(self) -> None:
        self.grad: bool | None = None
        self.inference: bool | None = None
        self.autocast: str | None = None
        self.anomaly = False

    def sample(self) -> None:
        self.grad = self.grad or torch.is_grad_enabled()
        self.inference = self.inference or torch.is_inference_mode_enabled()
        self.anomaly = self.anomaly or torch.is_anomaly_enabled()
        for device_type in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device_type):
                self.autocast = str(torch.get_autocast_dtype(device_type)).removeprefix("torch.")


hide_from_dynamo(Modes)


class Facts:
    def __init__(self) -> None:
        self.modes = Modes()
        self.loaders = Loaders()
        self.requests = Requests()
        self.models: WeakValueDictionary[int, torch.nn.Module] = WeakValueDictionary()
        self.optimizers: WeakValueDictionary[int, torch.optim.Optimizer] = WeakValueDictionary()

    def collect(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"dataloaders": self.loaders.to_json()}
        for gather in (self._modes, self._tensors, _backends, _precision, _compilation, _device_memory):
            # Much of this is private to torch or overridden by the job; one gap must not lose the rest.
            with contextlib.suppress(Exception):
                facts.update(gather())
        return facts

    def _modes(self) -> dict[str, Any]:
        return {
            "grad_enabled": self.modes.grad,
            "inference_mode": self.modes.inference,
            "autocast": self.modes.autocast,
            "anomaly_mode": self.modes.anomaly or torch.is_anomaly_enabled(),
        }

    def _tensors(self) -> dict[str, Any]:
        optimizers, models = list(self.optimizers.values()), list(self.models.values())
        found = [p for model in models for p in model.parameters()]
        found += [p for optimizer in optimizers for group in optimizer.param_groups for p in group["params"]]
        parameters = list({id(p): p for p in found if not torch.nn.parameter.is_lazy(p)}.values())
        if not parameters:  # Also when they have been freed: what was collected earlier then stands.
            return {}
        dtypes: Counter[str] = Counter()
        for parameter in parameters:
            dtypes[str(parameter.dtype).removeprefix("torch.")] += parameter.numel()
        return {
            "dtypes": dict(dtypes),
            "parameter_devices": sorted({str(parameter.device) for parameter in parameters}),
            "training": any(model.training for model in models) if models else None,
            "parameter_bytes": _bytes(parameters),
            # By the end of a step the gradients may have been dropped, so count those that it makes.
            "gradient_bytes": _bytes(p for p in parameters if p.requires_grad) if optimizers else 0,
            "optimizer_state_bytes": _bytes(state for each in optimizers for state in state_of(each)),
            "optimizers": [_describe_optimizer(optimizer) for optimizer in optimizers],
        }


def _bytes(tensors: Iterable[torch.Tensor]) -> int:
    local = (getattr(tensor, "_local_tensor", tensor) for tensor in tensors)
    return sum(tensor.numel() * tensor.element_size() for tensor in local)


def _describe_optimizer(optimizer: torch.optim.Optimizer) -> dict[str, Any]:
    group = optimizer.param_groups[0]
    flags = {name: None if group.get(name) is None else bool(group[name]) for name in ("foreach", "fused")}
    tensors = sum(len(group["params"]) for group in optimizer.param_groups)
    return {"name": type(optimizer).__name__, **flags, "tensors": tensors}


def _backends() -> dict[str, Any]:
    return {
        "threads": torch.get_num_threads(),
        "cores": core_count(),
        "cudnn_benchmark": torch.backends.cudnn.benchmark,
        "cudnn_deterministic": torch.backends.cudnn.deterministic,
        "deterministic_algorithms": torch.are_deterministic_algorithms_enabled(),
        "cuda_launch_blocking": os.environ.get("CUDA_LAUNCH_BLOCKING") == "1",
    }


def _precision() -> dict[str, Any]:
    backends: Any = torch.backends
    if not hasattr(backends, "fp32_precision"):  # Before torch 2.9. Later, reading these can warn or raise.
        return {"matmul_tf32": backends.cuda.matmul.allow_tf32, "cudnn_tf32": backends.cudnn.allow_tf32}
    return {
        "matmul_tf32": backends.cuda.matmul.fp32_precision == "tf32",
        "cudnn_tf32": backends.cudnn.conv.fp32_precision == "tf32",
    }


def _compilation() -> dict[str, Any]:
    dynamo = sys.modules.get("torch._dynamo.utils")
    counters = dynamo.counters if dynamo else {}
    breaks = Counter(counters.get("graph_break", {})).most_common(_MAX_REASONS)
    failures = list(dynamo.guard_failures.items()) if dynamo else []
    recompiles = [
        {
            "function": code.co_name,
            "file": code.co_filename,
            "line": code.co_firstlineno,
            "reasons": list(dict.fromkeys(map(_headline, reasons)))[:_MAX_REASONS],
        }
        for code, reasons in failures[:_MAX_REASONS]
    ]
    return {
        "compile": {
            "frames": counters.get("frames", {}).get("total", 0),
            "graphs": counters.get("stats", {}).get("unique_graphs", 0),
            "graph_breaks": [{"reason": _headline(reason), "count": count} for reason, count in breaks],
            "recompiles": recompiles,
        }
    }


def _headline(reason: object) -> str:
    return str(reason).strip().partition("\n")[0][:_MAX_REASON_LENGTH]


def _device_memory() -> dict[str, Any]:
    devices = device.used_devices()
    if not devices:
        return {}
    return {
        "peak_allocated_bytes": max(map(torch.cuda.max_memory_allocated, devices)),
        "peak_reserved_bytes": max(map(torch.cuda.max_memory_reserved, devices)),
    }


def versions() -> dict[str, Any]:
    return {"python": platform.python_version(), "torch": str(torch.__version__), "cuda": torch.version.cuda}


def hardware() -> dict[str, Any]:
    devices = []
    for index in device.used_devices():
        found = torch.cuda.get_device_properties(index)
        devices.append({"index": index, "name": found.name, "memory_bytes": found.total_memory})
    return {"cpu": _cpu_name(), "cores": core_count(), "devices": devices}


def _cpu_name() -> str:
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()

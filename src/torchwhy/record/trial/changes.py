"""Makes the changes that act on torch's settings and constructors. Those on a model are in `models`."""

from __future__ import annotations

import inspect
import sys
from typing import Any

import torch
from torch.utils.data import DataLoader

from ..patches import Patches
from .sites import Sites


def apply(changes: dict[str, Any], sites: Sites) -> None:
    patches = Patches()
    _change_loaders(changes, sites, patches)
    if "optimizer" in changes:
        for optimizer in vars(torch.optim).values():
            if inspect.isclass(optimizer) and changes["optimizer"] in inspect.signature(optimizer).parameters:
                _change_optimizer(optimizer, changes["optimizer"], sites, patches)
    if "threads" in changes:
        _change_threads(changes["threads"], sites, patches)
    if "anomaly-off" in changes:
        _switch_anomaly_off(sites, patches)
    set_backends(changes)


def set_backends(changes: dict[str, Any]) -> None:
    """Also called when a model first runs, since the job may have set these itself meanwhile."""
    if "cudnn-benchmark" in changes:
        torch.backends.cudnn.benchmark = True
    if "tf32" in changes:
        torch.set_float32_matmul_precision("high")


def _change_loaders(changes: dict[str, Any], sites: Sites, patches: Patches) -> None:
    construct: Any = DataLoader.__init__
    signature = inspect.signature(construct)

    def construct_changed(loader: Any, /, *args: Any, **kwargs: Any) -> None:
        call = signature.bind(loader, *args, **kwargs)
        given = call.arguments
        if "workers" in changes:
            given["num_workers"] = changes["workers"]
        if "prefetch" in changes and given.get("num_workers"):
            given["prefetch_factor"] = changes["prefetch"]
        if "persistent-workers" in changes and given.get("num_workers"):
            given["persistent_workers"] = True
        if "pin-memory" in changes:
            given["pin_memory"] = True
        if "batch-size" in changes and given.get("batch_sampler") is None:
            before, after = changes["batch-size"]
            if given.get("batch_size", 1) == before:
                given["batch_size"] = after
        construct(*call.args, **call.kwargs)
        sites.note_loader(loader)

    patches.replace(DataLoader, "__init__", construct_changed)


def _change_optimizer(cls: Any, form: str, sites: Sites, patches: Patches) -> None:
    construct = cls.__init__

    def construct_changed(optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        sites.note("optimizer", optimizer)
        kwargs = {name: value for name, value in kwargs.items() if name not in ("fused", "foreach")}
        construct(optimizer, *args, **kwargs, **{form: True})

    patches.replace(cls, "__init__", construct_changed)


def _change_threads(threads: int, sites: Sites, patches: Patches) -> None:
    set_threads = torch.set_num_threads

    def set_ours(count: int) -> None:
        if sys._getframe(1).f_code.co_name != "_worker_loop":  # A loader's worker keeps its one thread.
            sites.note("threads")
            count = threads
        set_threads(count)

    set_threads(threads)
    patches.replace(torch, "set_num_threads", set_ours)


def _switch_anomaly_off(sites: Sites, patches: Patches) -> None:
    def stay_off(enabled: bool, *args: Any, **kwargs: Any) -> None:
        if enabled:
            sites.note("anomaly")

    patches.replace(torch, "set_anomaly_enabled", stay_off)

"""Notes the job's DataLoaders, and labels the time that starting one takes."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.utils.data import DataLoader

from .contention import core_demand_ns
from .patches import Patches, hide_from_dynamo, instances_of
from .user_code import nearest_user_frame

_SETTINGS = ("num_workers", "pin_memory", "persistent_workers", "prefetch_factor", "batch_size")
_MAX_LOADERS = 32


class Loaders:
    def __init__(self) -> None:
        self._known: dict[int, dict[str, Any]] = {}
        self._workers: dict[int, list[int]] = {}  # the process ids of each loader's latest workers

    def install(self, patches: Patches, find_existing: bool) -> None:
        construct: Any = DataLoader.__init__
        iterate: Any = DataLoader.__iter__

        def construct_and_note(loader: Any, /, *args: Any, **kwargs: Any) -> None:
            construct(loader, *args, **kwargs)
            if not is_dynamo_compiling():
                self._known.pop(id(loader), None)  # An earlier loader had this address.
                frame = nearest_user_frame(sys._getframe())
                entry = self._note(loader)
                if frame is not None:
                    entry.update(file=frame.f_code.co_filename, line=frame.f_lineno)

        def iterate_with_label(loader: Any) -> Any:
            if is_dynamo_compiling():
                return iterate(loader)
            self._note(loader)["iterations"] += 1
            with torch.autograd.profiler.record_function("iter(DataLoader)"):
                batches = iterate(loader)
            with contextlib.suppress(Exception):  # It has no workers, or is a subclass's own iterator.
                self._workers[id(loader)] = [int(worker.pid) for worker in batches._workers]
            return batches

        patches.replace(DataLoader, "__init__", construct_and_note)
        patches.replace(DataLoader, "__iter__", iterate_with_label)
        if find_existing:
            for loader in instances_of(DataLoader):
                self._note(loader)

    def _note(self, loader: Any) -> dict[str, Any]:
        entry = self._known.pop(id(loader), None) or {"file": None, "line": None, "iterations": 0}
        for name in _SETTINGS:
            value = getattr(loader, name, None)
            entry[name] = value if isinstance(value, int) else None
        if entry["batch_size"] is None:
            size = getattr(getattr(loader, "batch_sampler", None), "batch_size", None)
            entry["batch_size"] = size if isinstance(size, int) else None
        if len(self._known) >= _MAX_LOADERS:
            oldest = next(iter(self._known))
            del self._known[oldest]
            self._workers.pop(oldest, None)
        self._known[id(loader)] = entry
        return entry

    def to_json(self) -> list[dict[str, Any]]:
        """The loaders that were iterated come first."""
        return sorted(self._known.values(), key=lambda entry: not entry["iterations"])

    def worker_demand_ns(self) -> dict[int, int]:
        """For each live worker, how long it has wanted a core."""
        pids = [pid for workers in list(self._workers.values()) for pid in workers]
        return {pid: ns for pid in pids if (ns := core_demand_ns(pid))}

    def prefetching(self) -> tuple[int, int]:
        """The workers of the widest loader in use, and the batches that they can have waiting."""
        entries = list(self._known.values())
        in_use = [entry for entry in entries if entry["iterations"]] or entries
        workers, factor = max(
            ((entry["num_workers"] or 0, entry["prefetch_factor"] or 0) for entry in in_use), default=(0, 0)
        )
        return workers, workers * factor


hide_from_dynamo(Loaders)

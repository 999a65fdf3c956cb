"""One process's part in a run of `torchwhy tune`. It reports in one file, and is then killed from outside."""

from __future__ import annotations

import contextlib
import os
import resource
import sys
import traceback
from pathlib import Path
from time import perf_counter
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.utils.data import IterableDataset
from torch.utils.data.dataloader import _BaseDataLoaderIter

from .. import device
from ..anchors import Anchor, Call, Priority
from ..facts import Facts, hardware
from ..hooks import StepHooks
from ..part import write_json
from ..patches import Patches
from . import changes, seeds
from .models import Models
from .results import SAMPLED_STEPS, Results, batch_rows
from .sites import Sites
from .stopwatch import Stopwatch


class Trial:
    def __init__(self, settings: dict[str, Any]) -> None:
        """With `seconds`, the steps are timed. Without, the changes are only made, for the recorder to profile."""
        self._settings = settings
        self._started = perf_counter()
        self._pid = 0
        self._sites = Sites()
        self._results = Results()
        self._facts = Facts()
        self._anchor = Anchor()
        self._hooks = StepHooks(self._anchor, self._on_return, self._fail, self._facts)
        self._stopwatch = Stopwatch(0)
        self._source = ""
        self._samples = self._returns = 0
        self._loader: dict[str, Any] = {"workers": 0, "prefetched": 0}
        self._described: dict[str, Any] = {}
        self._reported = False
        self._models = Models(settings["changes"], self._sites, self._facts.modes, self._results.on_call)
        changes.apply(settings["changes"], self._sites)
        self._models.install()
        if settings["seconds"]:
            self._hooks.install(temporary=False)
            self._results.install()
            self._count_samples()
            self._count_skipped_steps()
        else:
            self._models.step_aside()

    def claim(self) -> None:
        """This process is the job, or a rank forked from it. Other forks, such as a loader's workers, are not."""
        self._pid = self._models.pid = os.getpid()

    def _count_samples(self) -> None:
        next_batch: Any = _BaseDataLoaderIter.__next__

        def next_counted(batches: Any) -> Any:
            if is_dynamo_compiling():
                return next_batch(batches)
            was_busy, self._models.is_busy = self._models.is_busy, True
            try:
                batch = next_batch(batches)
            finally:
                self._models.is_busy = was_busy
            self._on_batch(batches, batch)
            return batch

        Patches().replace(_BaseDataLoaderIter, "__next__", next_counted)

    def _count_skipped_steps(self) -> None:
        """A GradScaler skips a step that overflows, but calls a fused optimizer anyway. Both runs must count alike."""
        step_unless_overflowed: Any = torch.amp.GradScaler._maybe_opt_step

        def step_counted(scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
            returns = self._returns
            result = step_unless_overflowed(scaler, optimizer, *args, **kwargs)
            if self._returns == returns:
                self._facts.optimizers[id(optimizer)] = optimizer
                self._on_return(id(optimizer), Priority.OPTIMIZER, "optimizer", type(optimizer).__name__)
            return result

        Patches().replace(torch.amp.GradScaler, "_maybe_opt_step", step_counted)

    def _on_batch(self, batches: Any, batch: Any) -> None:
        size = getattr(batches._index_sampler, "batch_size", None) if batches._auto_collation else None
        rows = batch_rows(batch)
        # A last batch is smaller, and a collate function can put the samples in any dimension.
        is_last = isinstance(size, int) and 0 < rows < size and _is_exhausted(batches)
        self._samples += rows if is_last or not isinstance(size, int) else size
        self._sites.note_batch(batches._dataset)
        if self._stopwatch.steps < 2 or "batch_size" not in self._loader:
            self._loader = {
                "workers": batches._num_workers,
                "prefetched": batches._num_workers * getattr(batches, "_prefetch_factor", 0),
                "batch_size": size if isinstance(size, int) else None,
                "pinned": bool(batches._pin_memory),
                "persistent": bool(batches._persistent_workers),
                "iterable": isinstance(batches._dataset, IterableDataset),
            }

    def _on_return(self, key: object, priority: Priority, source: str, name: str) -> None:
        self._returns += 1
        call = Call.OTHER if key is None or os.getpid() != self._pid else self._anchor.classify(key, priority)
        if call is Call.OTHER:
            return
        if call is Call.FIRST_STEP:
            self._source, self._stopwatch = source, Stopwatch(self._settings["seconds"])
            self._results.start_over()
            self._described = {**self._facts.collect(), **hardware(), **_ranks()}  # By the end, these may be gone.
            if priority >= Priority.OPTIMIZER:
                self._hooks.ignore_modules()
        self._results.end_step()
        has_enough = self._stopwatch.lap(self._samples, self._loader["workers"], self._loader["prefetched"])
        if not self._has_real_steps():
            return
        if self._stopwatch.steps == SAMPLED_STEPS:
            self._models.step_aside()
        if has_enough and not self._reported:
            self._report(ended=False)
            self._reported = True

    def _has_real_steps(self) -> bool:
        """A job may evaluate before it trains. The profile has shown the real kind of step, if it was let."""
        if self._settings["source"]:
            return bool(self._source == self._settings["source"])
        return self._source == "optimizer" or (bool(self._source) and not self._hooks.any_optimizer_made())

    def finish(self) -> None:
        if os.getpid() == self._pid and self._has_real_steps():
            try:
                self._report(ended=True)
            except Exception as error:
                self._fail(error)

    def _report(self, ended: bool) -> None:
        timing = self._stopwatch.to_json(self._started)
        if timing is None or self._described["rank"]:
            return
        report = {
            **timing,
            "ended": ended,
            "rows_per_step": self._results.rows_per_step,
            "results": self._results.to_json(),
            "memory_bytes": _peak_memory(),
            "sites": self._sites.by_subject,
            "job": {
                **self._described,
                "loader": self._loader if "batch_size" in self._loader else None,
                "trains": self._results.saw_backward or self._hooks.any_optimizer_made(),
                "has_convolutions": self._models.has_convolutions,
                "seeded": seeds.is_seeded_by_job(torch),
            },
        }
        with contextlib.suppress(Exception):
            sys.stdout.flush()
        write_json(Path(self._settings["report"]), report)

    def _fail(self, error: Exception) -> None:
        """A run that cannot be measured is of no use, and must not pass for one that was."""
        traceback.print_exception(error)
        sys.stderr.flush()
        self._source = ""  # The exit would write a report.
        os._exit(1)


def _ranks() -> dict[str, int]:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return {"rank": torch.distributed.get_rank(), "ranks": torch.distributed.get_world_size()}
    return {"rank": int(os.environ.get("RANK") or 0), "ranks": 1}


def _is_exhausted(batches: Any) -> bool:
    try:
        return bool(batches._num_yielded >= len(batches))
    except TypeError:
        return False


def _peak_memory() -> int:
    if devices := device.used_devices():
        return max(map(torch.cuda.max_memory_reserved, devices))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

"""`load`, `explain` and `table`. Heavy imports wait until other cores are already decoding."""

import os
from collections.abc import Iterable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeAlias

from torchwhy.api.paths import as_path
from torchwhy.errors import TorchwhyError
from torchwhy.read.load import load_events, load_input
from torchwhy.read.rank_readers import RankReaders

if TYPE_CHECKING:
    import polars as pl

    from torchwhy.api.shown import Efficiency, Explanation, Table
    from torchwhy.results.explain import Examined
    from torchwhy.trace.events import Events
    from torchwhy.trace.public import Trace


class Profiler(Protocol):
    def export_chrome_trace(self, path: str) -> object: ...


Source: TypeAlias = "str | os.PathLike[str] | Trace | Profiler"
Steps: TypeAlias = str | int | Iterable[int] | None


def load(source: Source, *, rank: int | None = None) -> "Trace":
    """Read a trace file, a folder of traces, a run folder, or a finished `torch.profiler.profile`."""
    events = _events(source, rank)
    from torchwhy.trace.public import Trace

    return Trace(events)


def explain(
    source: Source,
    *,
    steps: Steps = None,
    rank: int | None = None,
    device: int | None = None,
    price: float | None = None,
    watts: float | None = None,
    peak_tflops: float | None = None,
    peak_bandwidth: float | None = None,
    cluster: str | None = None,
) -> "Explanation":
    """Say what bounds the job, account for all of its time, and rank what can be done about it."""
    machine = {"price": price, "watts": watts, "peak_tflops": peak_tflops, "peak_bandwidth": peak_bandwidth}
    again = partial(examine, source, steps=as_text(steps), rank=rank, device=device, cluster=cluster, **machine)
    examined = again()
    from torchwhy.api.shown import Explanation

    # A notebook's page reads the source again, so that a result need not hold its trace. A profiler exports only once.
    return Explanation.of(examined.explanation, (lambda: examined) if hasattr(source, "export_chrome_trace") else again)


def examine(
    source: Source,
    *,
    steps: Steps = None,
    rank: int | None = None,
    device: int | None = None,
    cluster: str | None = None,
    **machine: float | None,
) -> "Examined":
    """What `explain` says, with the events and the account behind it."""
    found = _input(source, rank)
    from torchwhy.analysis.scope import Scope
    from torchwhy.results import explain
    from torchwhy.results.machine import Machine

    if isinstance(found, RankReaders):
        from torchwhy.api.ranks import examine_job

        return examine_job(found, Scope(as_text(steps), device), Machine(**machine), cluster)
    return explain.examine(found, Scope(as_text(steps), device), Machine(**machine))


def table(
    source: Source,
    *,
    by: str | None = None,
    sort: str | None = None,
    contains: str | None = None,
    tree: bool = False,
    phase: str | None = None,
    steps: Steps = None,
    rank: int | None = None,
    device: int | None = None,
    cluster: str | None = None,
) -> "Table":
    """Sum the time by operator, kernel, shape, annotation, module, function, line or phase; or list the memory."""
    found = _events(source, rank) if by == "memory" else _input(source, rank)
    from torchwhy.analysis.scope import Scope
    from torchwhy.api.shown import Table
    from torchwhy.results.table import Query, tabulate

    scope = Scope(as_text(steps), device, phase)
    if isinstance(found, RankReaders):
        from torchwhy.api.ranks import tabulate_job

        return Table.of(tabulate_job(found, scope, Query(by or "operator", sort, contains, tree), cluster))
    by = by or ("operator" if found.has_timings else "memory")
    return Table.of(tabulate(found, scope, Query(by, sort, contains, tree)))


def efficiency(
    source: Source,
    *,
    steps: Steps = None,
    rank: int | None = None,
    device: int | None = None,
    peak_tflops: float | None = None,
    peak_bandwidth: float | None = None,
) -> "Efficiency":
    """The arithmetic and the bytes of each operator, and how close it came to the device's peak."""
    events = _events(source, rank)
    from torchwhy.analysis.scope import Scope
    from torchwhy.api.shown import Efficiency
    from torchwhy.results.efficiency import efficiency_table
    from torchwhy.results.machine import Machine

    machine = Machine(peak_tflops=peak_tflops, peak_bandwidth=peak_bandwidth)
    return Efficiency.of(efficiency_table(events, Scope(as_text(steps), device), machine))


def critical_path(source: Source, *, rank: int | None = None, device: int | None = None) -> "pl.DataFrame":
    """The chain of host time and device work that decided when the steps ended, one link to a row."""
    events = _events(source, rank)
    from torchwhy.results.critical_path import critical_path_frame

    return critical_path_frame(events, device)


def as_text(steps: Steps) -> str | None:
    """Steps as the command line gives them. An iterator would be used up by its first reader."""
    if steps is None or isinstance(steps, str):
        return steps
    return ",".join(map(str, steps)) if isinstance(steps, Iterable) else str(steps)


def _load_slow_modules() -> None:
    import_module("torchwhy.api.shown")


def _input(source: Source, rank: int | None) -> "Events | RankReaders":
    if isinstance(source, str | os.PathLike):
        return load_input(as_path(source), rank, _load_slow_modules)
    return _events(source, rank)


def _events(source: Source, rank: int | None) -> "Events":
    if isinstance(source, str | os.PathLike):
        return load_events(as_path(source), rank, _load_slow_modules)
    if hasattr(source, "export_chrome_trace"):
        return _exported(source)
    if not hasattr(source, "events"):
        raise TypeError(f"expected a path, a Trace or a torch.profiler.profile, not {type(source).__name__}")
    if rank not in (None, source.rank or 0):
        raise TorchwhyError(f"This Trace is not of rank {rank}: load the path again with rank={rank}.")
    return source.events


def _exported(profiler: Profiler) -> "Events":
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        try:
            profiler.export_chrome_trace(str(path))
        except (RuntimeError, AttributeError, AssertionError) as error:
            raise TorchwhyError(
                "Cannot export from this profiler: it must have stopped, and PyTorch exports it only once. "
                "Pass the exported file, or keep the result of torchwhy.load(profiler)."
            ) from error
        return load_events(path)

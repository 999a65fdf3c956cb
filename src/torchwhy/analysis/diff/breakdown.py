"""One run's step in named parts, which can be laid beside those of another run."""

import re
from collections.abc import Callable, Hashable
from enum import Enum
from functools import cached_property
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np

from torchwhy.analysis.account import Account
from torchwhy.analysis.causes import Cause
from torchwhy.analysis.diff.pieces import Pieces, cut_pieces
from torchwhy.analysis.distortion import MAX_EVENT_NS, MAX_REMOVED_SHARE
from torchwhy.analysis.places import Places
from torchwhy.trace.arrays import NONE, Floats, Ints, mask_of, number_rows, sum_by, take
from torchwhy.trace.events import Events
from torchwhy.trace.kinds import Role
from torchwhy.trace.run import Site

WRAPPERS = "(torch.compile's wrappers)"
GENERATED = "(compiled code)"
GRAPH = "(CUDA graph replay)"
PYTHON = "(Python between operators)"
PROFILER = "(the profiler)"
_BY_CAUSE = {Cause.INPUT: "(waiting for data)", Cause.PROFILER: PROFILER}
_OUTSIDE_OPERATORS = {Cause.COMMUNICATION: "(waiting for other ranks)", Cause.UNATTRIBUTED: "(launch latency)"}
_SLEEPS = re.compile(r"\bsleep\(")

_Key = TypeVar("_Key", bound=Hashable)


class Pace(Enum):
    """What sets the time of a part."""

    HOST = 0  # the speed of the CPU
    CLOCK = 1  # a device or a timer, which a busy CPU does not slow
    OTHERS = 2  # loader workers or other ranks: the wait shrinks when this process slows down


class Task(NamedTuple):
    """The calls of one operator on the same inputs at one line or, with no operator, that line's Python."""

    site: Site | None
    operator: str
    inputs: bytes
    pace: Pace


class Cost(msgspec.Struct):
    """Per step, in profiled milliseconds."""

    ms: float = 0
    variance: float = 0  # of `ms`, from step to step
    dispatch_ms: float = 0  # the part of it that the profiler inflates
    calls: float = 0


class Shape(NamedTuple):
    operator: str
    dims: bytes
    dtypes: bytes


class Breakdown:
    """`ledger_ms` is the ledger as reported, and each split adds up to its sum, or to what was profiled of it."""

    def __init__(self, events: Events, account: Account, ledger_ms: Floats) -> None:
        self._events, self._places = events, Places(events)
        self._pieces = pieces = cut_pieces(events, account, self._places)
        self._steps = int(account.counted.sum())
        profiled_ms = sum_by(pieces.cause, pieces.length, len(Cause)) / (self._steps * 1e6)
        explained = ledger_ms.copy()
        explained[Cause.UNATTRIBUTED] = min(ledger_ms[Cause.UNATTRIBUTED], profiled_ms[Cause.UNATTRIBUTED])
        self.unexplained_ms = float((ledger_ms - explained).sum())
        self._ms = _fitted(pieces, explained * self._steps * 1e6) / (self._steps * 1e6)
        self.device_ms = float(self._ms[pieces.work != NONE].sum())
        self.sites = [self._places.site(code) for code in range(len(self._places.code.names))]

    def _split(self, name: Callable[..., _Key], *columns: Ints) -> dict[_Key, float]:
        number, example = number_rows(*columns)
        totals: dict[_Key, float] = {}
        rows = zip(*(column[example].tolist() for column in columns), strict=True)
        for row, ms in zip(rows, np.bincount(number, self._ms).tolist(), strict=True):
            key = name(*row)
            totals[key] = totals.get(key, 0) + ms
        return totals

    @cached_property
    def by_line(self) -> dict[Site | None, float]:
        return self._split(self._site, self._pieces.line)

    @cached_property
    def by_module(self) -> dict[str | None, float]:
        names = self._events.modules.names
        return self._split(
            lambda code: None if code == NONE else names[code].replace("_orig_mod.", ""), self._pieces.module
        )

    @cached_property
    def by_operator(self) -> dict[tuple[str, str], float]:
        """Self time, by operator and kernel; the kernel is empty for the host's time."""
        pieces, host, device = self._pieces, self._events.host, self._events.device
        replayed = take(host.role, take(device.launch, pieces.work)) == Role.GRAPH_LAUNCH

        def name(event: int, role: int, cause: int, kernel: int, in_graph: int) -> tuple[str, str]:
            operator = operator_name(host.names[event], role) if event != NONE else ""
            if kernel != NONE:
                return GRAPH if in_graph else operator or "(launched outside any operator)", device.names[kernel]
            return _BY_CAUSE.get(Cause(cause)) or operator or _OUTSIDE_OPERATORS.get(Cause(cause), PYTHON), ""

        event = take(host.name, pieces.event), take(host.role, pieces.event)
        return self._split(name, *event, pieces.cause, take(device.name, pieces.work), replayed.astype(np.int64))

    @cached_property
    def by_shape(self) -> dict[Shape, float]:
        """The time of the operators whose inputs are on record."""
        host = self._events.host
        columns = (take(column, self._pieces.event, 0) for column in (host.name, host.dims, host.dtypes))
        split = self._split(
            lambda name, dims, dtypes: Shape(host.names[name], host.texts[dims], host.texts[dtypes]) if dims else None,
            *columns,
        )
        return {shape: ms for shape, ms in split.items() if shape and shape.operator.startswith("aten::")}

    @cached_property
    def tasks(self) -> dict[Task, Cost]:
        pieces, host = self._pieces, self._events.host
        name, dims, dtypes = (take(column, pieces.call) for column in (host.name, host.dims, host.dtypes))
        pace = self._paces()
        number, example = number_rows(pieces.line, name, dims, dtypes, pace)
        size, count = len(example), self._steps
        ms = np.where(pieces.cause == Cause.PROFILER, 0, pieces.length) / 1e6
        in_step, one_of_step = number_rows(number, pieces.step)
        mean = np.bincount(number, ms, size) / count
        squares = np.bincount(number[one_of_step], np.bincount(in_step, ms) ** 2, size) / count
        variance = np.maximum(squares - mean**2, 0) / max(count - 1, 1)
        dispatch = np.bincount(number, ms * ((pieces.cause == Cause.OVERHEAD) & (pieces.event != NONE)), size) / count
        _, one_of_call = number_rows(number, pieces.call)
        calls = np.bincount(number[one_of_call], minlength=size) / count
        # The Python of a line grows with the number of operators that it calls.
        _, one_of_call = number_rows(pieces.line, pieces.call)
        on_line = np.bincount(pieces.line[one_of_call] + 1, pieces.call[one_of_call] != NONE) / count
        calls = np.where(name[example] == NONE, np.maximum(on_line[pieces.line[example] + 1], 1), calls)
        tasks: dict[Task, Cost] = {}
        columns = (column[example].tolist() for column in (pieces.line, name, dims, dtypes, pace))
        figures = zip(*(column.tolist() for column in (mean, variance, dispatch, calls)), strict=True)
        for (line, code, shape, kinds, paced), cost in zip(zip(*columns, strict=True), figures, strict=True):
            operator, inputs = ("", b"") if code == NONE else (host.names[code], host.texts[shape] + host.texts[kinds])
            add_cost(tasks, Task(self._site(line), operator, inputs, Pace(paced)), Cost(*cost))
        return tasks

    def _site(self, code: int) -> Site | None:
        return None if code == NONE else self.sites[code]

    def _paces(self) -> Ints:
        pieces, host = self._pieces, self._events.host
        sleeping = [code for code, site in enumerate(self.sites) if site and _SLEEPS.search(site.source)]
        asleep = mask_of(np.array(sleeping, dtype=np.int64), len(self.sites) + 1)[pieces.line] & (pieces.call == NONE)
        has_workers = bool(host.named(lambda name: "_MultiProcessing" in name).any())
        waits = [Cause.COMMUNICATION, Cause.UNATTRIBUTED, *[Cause.INPUT] * has_workers]
        waiting = np.logical_or.reduce([pieces.cause == cause for cause in waits])
        clocked = np.where(asleep | (pieces.work != NONE), Pace.CLOCK.value, Pace.HOST.value)
        return np.where(waiting, Pace.OTHERS.value, clocked)


def _fitted(pieces: Pieces, wanted_ns: Floats) -> Floats:
    """The pieces at each cause's wanted total. The profiler costs by the event, so a long piece loses little."""

    def total(values: Floats) -> Floats:
        return np.maximum(np.bincount(pieces.cause, values, len(Cause)), 1e-9)

    length = pieces.length.astype(np.float64)
    inflated = np.where(pieces.work == NONE, np.minimum(length, MAX_EVENT_NS), 0)
    length -= inflated * np.clip((total(length) - wanted_ns) / total(inflated), 0, MAX_REMOVED_SHARE)[pieces.cause]
    return np.asarray(length * (wanted_ns / total(length))[pieces.cause])


def add_cost(tasks: dict[Task, Cost], task: Task, cost: Cost, weight: float = 1) -> None:
    total = tasks.setdefault(task, Cost())
    total.ms += cost.ms * weight
    total.variance += cost.variance * weight**2
    total.dispatch_ms += cost.dispatch_ms * weight
    total.calls += cost.calls * weight


def operator_name(name: str, role: int) -> str:
    """A name that the same work has in any run: compiled graphs and kernels go by hashes and counters."""
    if role in (Role.COMPILED_REGION, Role.COMPILED_WRAPPER) or name in (
        "CompiledFunction",
        "CompiledFunctionBackward",
    ):
        return WRAPPERS
    if role == Role.COMPILED_GRAPH or name.startswith("triton_") or "cpp_fused" in name:
        return GENERATED
    return "(autograd)" if role == Role.BACKWARD and not name[:1].isupper() else name

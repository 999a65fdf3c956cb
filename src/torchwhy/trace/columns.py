"""The tables of a trace as NumPy columns. Times are integer nanoseconds from the trace's origin.

A column of codes or rows can be as narrow as 16 bits: widen it before multiplying it.
"""

from collections.abc import Callable
from functools import cached_property, reduce
from typing import TypeVar

import msgspec
import numpy as np

from torchwhy.trace import nesting
from torchwhy.trace.arrays import NONE, Ints, Mask, mask_of, match_names, sum_by, take
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.kinds import Kind, Role
from torchwhy.trace.names import is_torch_operator

_Table = TypeVar("_Table", bound=msgspec.Struct)


class Spans(msgspec.Struct, dict=True, eq=False):
    """Named spans on host threads, in `nesting_order`."""

    names: list[str]
    name: Ints
    thread: Ints
    start: Ints
    end: Ints

    @classmethod
    def ordered(cls, names: list[str], name: Ints, thread: Ints, start: Ints, end: Ints) -> "Spans":
        order = nesting.nesting_order(thread, start, end)
        return Spans(names, name[order], thread[order], start[order], end[order])

    def __len__(self) -> int:
        return len(self.start)

    @cached_property
    def duration(self) -> Ints:
        return self.end - self.start

    @cached_property
    def parent(self) -> Ints:
        return nesting.find_parents(self.thread, self.start, self.end)

    @property
    def self_time(self) -> Ints:
        return self.duration - sum_by(self.parent, self.duration, len(self))

    def subset(self, rows: Ints | Mask) -> "Spans":
        return Spans(self.names, self.name[rows], self.thread[rows], self.start[rows], self.end[rows])

    def enclosing(self, thread: Ints, time: Ints) -> Ints:
        """The innermost span that is open on each thread at each time, or NONE."""
        return nesting.enclosing(self.thread, self.start, self.end, self.parent, thread, time)

    def union(self, rows: Ints | Mask) -> Intervals:
        return Intervals.union(self.start[rows], self.end[rows])


class HostEvents(Spans):
    """Labels, operators and runtime calls. Python frames cross these, so they are spans of their own."""

    kind: Ints
    role: Ints
    finished: Mask  # false: still open when recording stopped, so its end is not real
    sequence: Ints  # autograd's number for the node that it made or ran, or NONE
    forward_thread: Ints  # autograd's own id of the thread that made that node; 0 in the forward pass
    texts: list[bytes]  # JSON that is decoded only on demand; the next four columns point into it
    dims: Ints
    dtypes: Ints
    values: Ints  # the scalar inputs of convolutions and attention
    message: Ints  # what a collective sends, and to whom

    @cached_property
    def parent(self) -> Ints:
        """As in PyTorch's own tree, an unfinished event is neither a parent nor a child."""
        if self.finished.all():
            return nesting.find_parents(self.thread, self.start, self.end)
        rows = np.flatnonzero(self.finished)
        parent = np.full(len(self), NONE)
        parent[rows] = take(rows, self.subset(rows).parent)
        return parent

    def only(self, rows: Ints) -> "HostEvents":
        return rows_of(self, rows)

    def having(self, *roles: Role) -> Mask:
        """The finished events with one of these roles."""
        return np.asarray(reduce(np.logical_or, (self.role == role.value for role in roles)) & self.finished)

    def named(self, test: Callable[[str], object]) -> Mask:
        """PyTorch's and the runtime's events whose name passes. The job's own names, which can be millions, do not."""
        codes = [code for code in self._known_names if test(self.names[code])]
        return mask_of(np.array(codes), len(self.names))[self.name] if codes else np.zeros(len(self), dtype=bool)

    @cached_property
    def _known_names(self) -> list[int]:
        has_role = (self.role != Role.PLAIN.value) & (self.role != Role.STEP.value)
        known = mask_of(self.name[has_role | self.is_call], len(self.names))
        operators = np.flatnonzero(mask_of(self.name[self.kind == Kind.OPERATOR.value], len(self.names)))
        known[operators] |= match_names(self.names, operators, is_torch_operator)
        return [*np.flatnonzero(known).tolist()]

    @cached_property
    def on_collective_threads(self) -> Mask:
        """The collectives that gloo or MPI runs, on threads of its own."""
        return self.named(lambda name: name.startswith(("gloo:", "mpi:")))

    @cached_property
    def is_operator(self) -> Mask:
        return np.asarray((self.kind == Kind.OPERATOR) & self.finished)

    @cached_property
    def is_call(self) -> Mask:
        return np.asarray(self.kind == Kind.CALL)

    @cached_property
    def is_user_label(self) -> Mask:
        return np.asarray((self.kind == Kind.LABEL) & self.having(Role.PLAIN, Role.SERVER_PASS))


class DeviceWork(msgspec.Struct, dict=True, eq=False):
    """Kernels, copies and fills, in order of their start."""

    names: list[str]
    name: Ints
    work: Ints
    device: Ints
    stream: Ints
    start: Ints
    end: Ints
    size: Ints  # bytes moved, or NONE
    launch: Ints  # the host event that launched it, or NONE; all kernels of a graph share one
    queued: Ints  # when the host had handed it over; before time began if that is not on record
    resources: Ints  # these two point into the host's `texts`
    message: Ints

    def __len__(self) -> int:
        return len(self.start)

    @cached_property
    def duration(self) -> Ints:
        return self.end - self.start

    def union(self, rows: Ints | Mask) -> Intervals:
        return Intervals.union(self.start[rows], self.end[rows])

    def only(self, rows: Ints) -> "DeviceWork":
        return rows_of(self, rows)


def rows_of(table: _Table, rows: Ints | Mask) -> _Table:
    fields = msgspec.structs.astuple(table)
    return type(table)(*(field[rows] if isinstance(field, np.ndarray) else field for field in fields))


def no_rows(table: type[_Table]) -> _Table:
    names = table.__struct_fields__
    return table(*([] if name in ("names", "texts") else np.empty(0, np.int64) for name in names))


class MemoryEvents(msgspec.Struct, eq=False):
    """Allocations and frees, in time order. Older traces leave address and totals at NONE."""

    thread: Ints
    time: Ints
    size: Ints  # negative for a free
    address: Ints
    allocated: Ints
    reserved: Ints
    device: Ints  # NONE for the host's memory


class Steps(msgspec.Struct, eq=False):
    """The host spans of the steps, in order."""

    source: str  # "marked", "recorded", "optimizer", "repetition", "window", or "passes" for one phase of generation
    number: Ints
    start: Ints
    end: Ints
    finished: Mask
    window: Ints  # the stretch of recording that each step belongs to

    def __len__(self) -> int:
        return len(self.start)

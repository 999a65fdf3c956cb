"""The public `Trace`: the model's columns as polars frames, built on first use."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from torchwhy.trace.arrays import NONE, Ints, number_rows
from torchwhy.trace.columns import Spans
from torchwhy.trace.events import Events
from torchwhy.trace.kinds import Kind, Note, Work
from torchwhy.trace.shapes import describe_inputs

if TYPE_CHECKING:
    import polars as pl


class Trace:
    """What one process did. Times are integer nanoseconds from `origin_ns`; links are row numbers."""

    def __init__(self, events: Events) -> None:
        self.events = events

    def __repr__(self) -> str:
        events = self.events
        return f"<Trace: {len(events.host):,} host events, {len(events.device):,} on devices>"

    @property
    def origin_ns(self) -> int:
        return self.events.origin_ns

    @property
    def rank(self) -> int | None:
        return self.events.rank

    @property
    def health(self) -> list[Note]:
        return self.events.health

    @cached_property
    def host(self) -> "pl.DataFrame":
        """Labels, operators and runtime calls."""
        host = self.events.host
        inputs, example = number_rows(host.dims, host.dtypes)
        texts = zip(host.dims[example].tolist(), host.dtypes[example].tolist(), strict=True)
        described = [describe_inputs(host.texts[dims], host.texts[dtypes]) or None for dims, dtypes in texts]
        return _frame(
            **self._span_columns(host),
            kind=_named([kind.key for kind in Kind], host.kind),
            forward=_optional(self.events.forward),
            inputs=_named(described, inputs),
            finished=host.finished,
        )

    @cached_property
    def frames(self) -> "pl.DataFrame":
        """Python frames, which nest apart from the host events."""
        return _frame(**self._span_columns(self.events.frames))

    @cached_property
    def device(self) -> "pl.DataFrame":
        """Kernels, copies and fills. `launch` and `operator` are rows of `host`."""
        device = self.events.device
        return _frame(
            name=_named(device.names, device.name),
            kind=_named([work.key for work in Work], device.work),
            device=device.device.astype(np.int64),
            stream=device.stream.astype(np.int64),
            start_ns=device.start,
            duration_ns=device.duration,
            bytes=_optional(device.size),
            launch=_optional(device.launch),
            operator=_optional(self.events.launcher),
        )

    @cached_property
    def memory(self) -> "pl.DataFrame":
        """Allocations and frees. `device` is null for the host's memory."""
        memory = self.events.memory
        return _frame(
            thread=_named(self.events.thread_ids, memory.thread),
            time_ns=memory.time,
            bytes=memory.size,
            address=_optional(memory.address),
            allocated=_optional(memory.allocated),
            reserved=_optional(memory.reserved),
            device=_optional(memory.device),
        )

    @cached_property
    def steps(self) -> "pl.DataFrame":
        """The host's span of each step. `explain` follows it on to the end of its device work."""
        steps = self.events.steps
        return _frame(number=steps.number, start_ns=steps.start, duration_ns=steps.end - steps.start)

    def _span_columns(self, spans: Spans) -> dict[str, Any]:
        return {
            "name": _named(spans.names, spans.name),
            "thread": _named(self.events.thread_ids, spans.thread),
            "start_ns": spans.start,
            "duration_ns": spans.duration,
            "parent": _optional(spans.parent),
        }


# polars takes longer to import than most traces take to explain, so only these helpers do.


def _frame(**columns: Any) -> "pl.DataFrame":
    import polars as pl

    return pl.DataFrame(columns)


def _named(names: list[str] | list[str | None], codes: Ints) -> "pl.Series":
    import polars as pl

    return pl.Series(names, dtype=pl.String).gather(codes.astype(np.int64))


def _optional(values: Ints) -> "pl.Series":
    import polars as pl

    series = pl.Series(values.astype(np.int64))
    return series.set(series == NONE, None)

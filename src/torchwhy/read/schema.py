"""The fields of a trace event that are read. Everything else is skipped without being built."""

from typing import Any

import msgspec
from msgspec import Raw, field

_ABSENT = Raw()
_NULL = Raw(b"null")


class Args(msgspec.Struct, gc=False, frozen=True):
    # Vendors disagree on the types of these, so they are checked per column and not per value.
    external: Any = field(name="External id", default=-1)
    correlation: Any = -1
    sequence: Any = field(name="Sequence number", default=-1)
    forward_thread: Any = field(name="Fwd thread id", default=0)
    dtypes: Raw = field(name="Input type", default=_ABSENT)
    dims: Raw = field(name="Input Dims", default=_ABSENT)
    old_dims: Raw = field(name="Input dims", default=_ABSENT)
    values: Raw = field(name="Concrete Inputs", default=_ABSENT)
    stack: Raw = field(name="Call stack", default=_ABSENT)
    finished: Any = True
    size: Any = field(name="bytes", default=-1)
    change: Any = field(name="Bytes", default=0)
    address: Any = field(name="Addr", default=-1)
    allocated: Any = field(name="Total Allocated", default=-1)
    reserved: Any = field(name="Total Reserved", default=-1)
    device_type: Any = field(name="Device Type", default=0)
    device_id: Any = field(name="Device Id", default=-1)
    name: Any = None
    grid: Raw = _NULL
    block: Raw = _NULL
    registers: Raw = field(name="registers per thread", default=_NULL)
    shared: Raw = field(name="shared memory", default=_NULL)
    occupancy: Raw = field(name="est. achieved occupancy %", default=_NULL)
    collective: Raw = field(name="Collective name", default=_ABSENT)
    group: Raw = field(name="Process Group Name", default=_NULL)
    members: Raw = field(name="Process Group Ranks", default=_NULL)
    group_size: Raw = field(name="Group size", default=_NULL)
    sent: Raw = field(name="In msg nelems", default=_NULL)
    received: Raw = field(name="Out msg nelems", default=_NULL)
    dtype: Raw = _NULL


class Event(msgspec.Struct, gc=False):
    ph: str = ""
    cat: str | None = None
    name: str = ""
    pid: int | str = ""
    tid: int | str = ""
    ts: int | float | str | None = None
    dur: float | None = None
    args: Args = Args()
    id: Any = -1


class ExactEvent(Event, gc=False):
    """For timestamps with more digits than a float holds. Slower, so used only where needed."""

    ts: Raw = _ABSENT  # type: ignore[assignment]


# Not strict, because some writers quote their numbers.
EVENT = msgspec.json.Decoder(Event, strict=False)
EVENTS = msgspec.json.Decoder(list[Event], strict=False)
EXACT_EVENTS = msgspec.json.Decoder(list[ExactEvent], strict=False)

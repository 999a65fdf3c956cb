"""Decodes chunks of events into packed integer columns. Free of NumPy: this runs while NumPy loads."""

import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import count
from typing import Any, TypeVar

import msgspec

from torchwhy.read.chunks import Chunk
from torchwhy.read.repair import decode_mended
from torchwhy.read.schema import EVENTS, EXACT_EVENTS, Args, Event
from torchwhy.trace.names import framework_roles
from torchwhy.trace.shapes import UNDECODABLE

Track = tuple[int | str, int | str]  # pid and tid
_Key = TypeVar("_Key")

# What each category holds. One that is not listed is not work: flows, counters, syncs and labels
# drawn on device tracks.
GROUPS = {
    "cpu_op": "operator",
    "Operator": "old_operator",
    "user_annotation": "label",
    **dict.fromkeys(["Runtime", "cuda_runtime", "cuda_driver", "xpu_runtime", "xpu_driver"], "call"),
    **dict.fromkeys(["mtia_runtime", "privateuse1_runtime", "privateuse1_driver"], "call"),
    "overhead": "tool",
    "python_function": "frame",
    **dict.fromkeys(["kernel", "Kernel"], "kernel"),
    **dict.fromkeys(["gpu_memcpy", "Memcpy"], "copy"),
    **dict.fromkeys(["gpu_memset", "Memset"], "fill"),
    "mtia_ccp_events": "mtia",
    "cuda_profiler_range": "counters",
    "cpu_instant_event": "memory",
    "async_npu": "operator_flow",
    "HostToDevice": "launch_flow",
    "Trace": "span",
}
TEXT_COLUMNS = ("dims", "dtypes", "values", "stack", "message", "resources")
CODE_COLUMNS = ("track", "name", "finished", *TEXT_COLUMNS)  # of 32 bits; the others have 64
LEGACY_HOST_PID = "CPU functions"
NO_TIME = -(2**62)

_FLOWS = ("operator_flow", "launch_flow")  # Ascend's; the others' add nothing to the correlation
FLOAT_HOLDS_NS_BELOW_US = 2**43
LATEST_US = 4 * 10**15


class Part(msgspec.Struct):
    """The events of one group in one chunk. `columns` has the offset of each in the batch's store."""

    chunk: int
    group: str
    count: int
    clock: str  # how `ts` is packed: "us", "float_us" or "ns"; `dur` is always float microseconds
    columns: dict[str, int]


class Batch(msgspec.Struct):
    """All that one process decoded of one file. The columns point into its lists."""

    chunks: dict[int, tuple[int, ...]]  # each with the lengths of the four lists of symbols once it was decoded
    parts: list[Part]
    # By group and column. Few large blocks, since the system gets back only those when they are freed.
    store: dict[tuple[str, str], bytearray]
    names: list[str]
    roles: bytes  # of each name, should it be an operator's or a label's; worked out here, on every core
    frame_names: list[str]
    texts: list[bytes]
    tracks: list[Track]
    process_names: dict[int | str, str]
    repairs: Counter[str]
    foreign: bool  # there are slices of categories that are not read


class _NeedsExactTimes(Exception):
    pass


class BatchBuilder:
    def __init__(self) -> None:
        self._chunks: dict[int, tuple[int, ...]] = {}
        self._parts: list[Part] = []
        self._store: dict[tuple[str, str], bytearray] = defaultdict(bytearray)
        self._names: dict[str, int] = interner()
        self._frame_names: dict[str, int] = interner()
        self._texts: dict[bytes, int] = interner([b""])
        self._tracks: dict[Track, int] = interner()
        self._process_names: dict[int | str, str] = {}
        self._repairs: Counter[str] = Counter()
        self._foreign = False
        self._exact = False

    def add(self, index: int, chunk: Chunk) -> None:
        text = b"".join([b"[", *chunk, b"]"])
        repairs: Counter[str] = Counter()
        decoder: msgspec.json.Decoder[Any] = EXACT_EVENTS if self._exact else EVENTS
        try:
            grouped = self._group(decode_mended(text, decoder.decode, repairs))
            packed = {group: self._pack(group, events) for group, events in grouped.items()}
        except _NeedsExactTimes:
            self._exact = True
            return self.add(index, chunk)
        self._chunks[index] = len(self._names), len(self._frame_names), len(self._texts), len(self._tracks)
        self._repairs += repairs
        for group, (clock, columns) in packed.items():
            offsets = {column: len(self._store[group, column]) for column in columns}
            self._parts.append(Part(index, group, len(columns["ts"]) // 8, clock, offsets))
            for column, values in columns.items():
                self._store[group, column] += values

    def finish(self) -> Batch:
        names = list(self._names)
        symbols = names, framework_roles(names), list(self._frame_names), list(self._texts), list(self._tracks)
        return Batch(
            self._chunks, self._parts, self._store, *symbols, self._process_names, self._repairs, self._foreign
        )

    def _group(self, events: list[Event]) -> dict[str, list[Event]]:
        by_category: dict[str | None, list[Event]] = defaultdict(list)
        for event in events:
            by_category[event.cat].append(event)
        grouped: dict[str, list[Event]] = defaultdict(list)
        for category, members in by_category.items():
            if category in GROUPS:
                grouped[GROUPS[category]] += members
            elif not category:
                for event in members:
                    if group := self._group_without_category(event):
                        grouped[group].append(event)
            else:
                self._foreign |= members[0].ph in ("X", "B")
        return grouped

    def _group_without_category(self, event: Event) -> str | None:
        if event.name == "[memory]":
            return "memory"
        if event.ph == "X":
            return "old_operator" if event.pid == LEGACY_HOST_PID else "uncategorised"
        if event.name == "process_name" and isinstance(event.args.name, str):
            self._process_names[event.pid] = event.args.name
        return None

    def _pack(self, group: str, events: list[Event]) -> tuple[str, dict[str, bytes]]:
        if group == "memory":
            events = [event for event in events if event.name == "[memory]"]
        clock, times = self._pack_times([event.ts for event in events])
        names, tracks = self._frame_names if group == "frame" else self._names, self._tracks
        columns = {
            "ts": times,
            "track": _pack_codes([tracks[event.pid, event.tid] for event in events]),
            **self._pack_args(group, events),
        }
        if group != "memory" and group not in _FLOWS:
            columns["name"] = _pack_codes([names[event.name] for event in events])
            columns["dur"] = _pack_floats([event.dur for event in events])
        return clock, columns

    def _pack_args(self, group: str, events: list[Event]) -> dict[str, bytes]:
        if group == "frame":
            return {}
        if group in _FLOWS:
            is_start = [event.ph == "s" for event in events]
            return {
                "correlation": _pack_ints([event.id for event in events]),
                "is_start": _pack_ints(is_start),
            }
        args = [event.args for event in events]
        if group == "memory":
            return {
                "size": _pack_ints([a.change for a in args]),
                "address": _pack_ints([a.address for a in args]),
                "allocated": _pack_ints([a.allocated for a in args]),
                "reserved": _pack_ints([a.reserved for a in args]),
                "device": _pack_ints([a.device_id if a.device_type else -1 for a in args]),
            }
        columns = {"external": _pack_ints([a.external for a in args])}
        if group in ("operator", "old_operator", "label"):
            columns["sequence"] = _pack_ints([a.sequence for a in args])
            columns["forward_thread"] = _pack_ints([a.forward_thread for a in args])
            columns["finished"] = _pack_codes([a.finished is not False for a in args])
            columns |= self._pack_texts("dims", [a.dims or a.old_dims for a in args])
            if "dims" in columns:
                columns |= self._pack_texts("dtypes", [a.dtypes for a in args])
                # Strides and masks decide these operators' arithmetic; other scalars are of no use.
                values = [e.args.values if "conv" in e.name or "attention" in e.name else b"" for e in events]
                columns |= self._pack_texts("values", values)
            columns |= self._pack_texts("stack", [a.stack for a in args])
        else:
            columns["correlation"] = _pack_ints([a.correlation for a in args])
        if group in ("kernel", "operator") and any(a.collective for a in args):
            columns |= self._pack_texts("message", [a.collective and _message(a) for a in args])
        if group == "kernel":
            resources = [b"[%b,%b,%b,%b,%b]" % (a.grid, a.block, a.registers, a.shared, a.occupancy) for a in args]
            columns["resources"] = _pack_codes([self._texts[text] for text in resources])
        if group in ("copy", "fill"):
            columns["size"] = _pack_ints([a.size for a in args])
        return columns

    def _pack_texts(self, column: str, values: Sequence[msgspec.Raw | bytes]) -> dict[str, bytes]:
        joined, texts = b"\0".join(values), self._texts  # the quickest way from Raw to hashable bytes
        if len(joined) < len(values):
            return {}
        pieces = joined.split(b"\0")
        if len(pieces) != len(values):
            pieces = [bytes(value) for value in values]
        return {column: _pack_codes([texts[piece] for piece in pieces])}

    def _pack_times(self, times: list[Any]) -> tuple[str, bytes]:
        if self._exact and times:
            return "ns", _pack_ints(exact_ns(times))
        with suppress(struct.error):
            return "us", struct.pack(f"{len(times)}q", *times)
        with suppress(TypeError):  # from a quoted or missing time
            if max(times) < FLOAT_HOLDS_NS_BELOW_US and min(times) > -FLOAT_HOLDS_NS_BELOW_US:
                return "float_us", _pack_floats(times)
        raise _NeedsExactTimes


def _message(args: Args) -> bytes:
    fields = args.collective, args.group, args.members, args.group_size, args.sent, args.received, args.dtype
    return b"[%b]" % b",".join(fields)


def exact_ns(stamps: list[msgspec.Raw]) -> list[int]:
    text = b",".join(stamps).replace(b'"', b"")
    width = (len(text) + 1) // len(stamps)
    # As Kineto writes them, all have as many digits and three decimals: without the point, they are nanoseconds.
    if (
        5 < width <= 21
        and text[width - 5 :: width] == b"." * len(stamps)
        and text[width - 1 :: width] == b"," * (len(stamps) - 1)
    ):
        with suppress(*UNDECODABLE):
            return msgspec.json.decode(b"[%b]" % text.replace(b".", b""), type=list[int])
    return [_ns_of(bytes(stamp)) for stamp in stamps]


def _ns_of(stamp: bytes) -> int:
    with suppress(ArithmeticError, ValueError):
        if abs(microseconds := Decimal(stamp.strip(b'"').decode())) < LATEST_US:
            return round(microseconds * 1000)
    return NO_TIME


def interner(first: Iterable[_Key] = ()) -> dict[_Key, int]:
    """A dict that numbers its keys as they are looked up."""
    numbers = count()
    return defaultdict(numbers.__next__, zip(first, numbers, strict=False))


def _pack_codes(values: Sequence[int]) -> bytes:
    return struct.pack(f"{len(values)}i", *values)


def _pack_ints(values: list[Any]) -> bytes:
    try:
        return struct.pack(f"{len(values)}q", *values)
    except struct.error:
        return _pack_ints([_as_int(value) for value in values])


def _as_int(value: Any) -> int:
    try:
        number = int(value)
    except (TypeError, ValueError, OverflowError):
        return -1
    return number if -(2**63) <= number < 2**63 else number % 2**63  # device addresses can be unsigned


def _pack_floats(values: list[Any]) -> bytes:
    try:
        return struct.pack(f"{len(values)}d", *values)
    except struct.error:
        return _pack_floats([-1.0 if value is None else value for value in values])

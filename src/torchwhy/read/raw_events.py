"""A file's own events, mended but not interpreted, for writing them out again."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import UNSET, Raw, UnsetType

from torchwhy.read.batch import NO_TIME, exact_ns
from torchwhy.read.chunks import open_events
from torchwhy.read.repair import decode_mended, restore_backslashes


class RawEvent(msgspec.Struct, gc=False):
    """The fields of Chrome's trace format. Encoding one gives valid JSON."""

    ph: str = ""
    cat: str | UnsetType | None = UNSET
    name: str = ""
    pid: int | str = ""
    tid: int | str = ""
    ts: Raw | UnsetType = UNSET
    dur: float | UnsetType | None = UNSET
    id: Raw | UnsetType = UNSET
    bp: Raw | UnsetType = UNSET
    s: Raw | UnsetType = UNSET
    args: Raw | UnsetType = UNSET


_EVENTS = msgspec.json.Decoder(list[RawEvent], strict=False)


def metadata(title: str, pid: int | str, tid: int | str, **args: object) -> RawEvent:
    return RawEvent("M", name=title, pid=pid, tid=tid, args=Raw(msgspec.json.encode(args)))


def stamp(ns: int) -> Raw:
    """Microseconds, written exactly."""
    whole, rest = divmod(abs(ns), 1000)
    return Raw(b"-" * (ns < 0) + (b"%d.%03d" % (whole, rest) if rest else b"%d" % whole))


def raw_events(path: Path) -> Iterator[tuple[list[RawEvent], list[int]]]:
    """A chunk at a time: its events, and the nanoseconds at which they start, or NO_TIME."""
    with open_events(path) as array:
        for chunk in array.chunks():
            if events := _decode(b"".join([b"[", *chunk, b"]"])):
                stamped = iter(exact_ns(stamps) if (stamps := [event.ts for event in events if event.ts]) else [])
                yield events, [next(stamped) if event.ts else NO_TIME for event in events]


def _decode(text: bytes) -> list[RawEvent]:
    repairs: Counter[str] = Counter()
    events = decode_mended(text, _decode_as_text, repairs)
    for event in events if repairs["backslashes"] else ():
        event.name = restore_backslashes(event.name)
    return events


def _decode_as_text(text: bytes) -> list[RawEvent]:
    text.decode()  # arguments are passed on unread, so their bytes are checked here
    return _EVENTS.decode(text)

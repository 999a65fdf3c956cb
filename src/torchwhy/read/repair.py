"""Mends the invalid JSON that Kineto writes. Only text that has failed to decode comes here."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

import msgspec

from torchwhy.read.schema import EVENT, Args
from torchwhy.trace.shapes import UNDECODABLE

_Event = TypeVar("_Event")

# Between two events, or by chance between two objects inside one.
SEAM = re.compile(rb'\}\s*,\s*(?=\{\s*")')

_CONTROL = bytes([*range(9), 11, 12, *range(14, 32)])
_ESCAPE = re.compile(rb'\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})')
_NO_VALUE = re.compile(rb'":(?<!\\":)[ \t]*(?:[-+]?(?:inf(?:inity)?|nan|Infinity|NaN))?(?=\s*[,}])')
_NAME = re.compile(rb'("name"\s*:\s*")(.*?)("\s*,\s*"(?:pid|ph|tid|ts|cat)"\s*:)', re.DOTALL)
_BROKEN_NAME = re.compile(
    rb'("name": ?")(?![^"\\\n]*+"\s*[,}])([^{}\\]{0,4000}?)("\s*,\s*"(?:pid|ph|tid|ts|cat)"\s*:)', re.DOTALL
)
_SECOND_ARRAY = re.compile(rb'"traceEvents"\s*:\s*\[\s*\{|\}\s*\]\s*\[\s*\{')
_ARGS = re.compile(rb'"args"\s*:')
_SIMPLE_PAIR = re.compile(rb'"([\w ]{1,20})"\s*:\s*(-?\d{1,19}|true|false)(?=\s*[,}])')
_KNOWN_ARGS = {name.encode() for name in Args.__struct_encode_fields__}
_LOOKED_LIKE_ESCAPES = str.maketrans({"\b": "\\b", "\f": "\\f", "\n": "\\n", "\r": "\\r", "\t": "\\t"})


class JoinedTraces(Exception):
    """The event array ends and another begins, as after `cat`. Their clocks, ids and ranks would be mixed up."""


def decode_mended(text: bytes, decode: Callable[[bytes], list[_Event]], repairs: Counter[str]) -> list[_Event]:
    """An array of events, with the cheapest repair that makes it decode."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError):  # Nesting too deep is no fault of the profiler's.
        return decode(text)
    renamed, names = _BROKEN_NAME.subn(_quote_name, text)  # the commonest fault, in all events at once
    with suppress(*UNDECODABLE):
        if names and (whole := decode(renamed)):
            repairs["names"] += names
            return whole
    text = _mend_text(text, repairs)
    with suppress(*UNDECODABLE):
        return decode(text)
    refuse_second_array(text)
    events: list[_Event] = []
    for event in _mend_events(text[1:-1], repairs):
        try:
            events += decode(b"[%b]" % event)
        except UNDECODABLE:
            repairs["dropped"] += 1
    return events


def refuse_second_array(text: bytes) -> None:
    if _SECOND_ARRAY.search(text):
        raise JoinedTraces


def _mend_text(text: bytes, repairs: Counter[str]) -> bytes:
    """The repairs that need no knowledge of where an event begins."""
    mended = text.decode(errors="replace").encode().translate(None, _CONTROL)
    if mended != text:
        repairs["bytes"] += 1
    if b"\\" in mended and b"\\" in _ESCAPE.sub(b"", mended):
        # A writer that leaves one backslash raw leaves them all: `torch\nn` holds no newline.
        mended = mended.replace(b"\\", b"\\\\")
        repairs["backslashes"] += 1
    mended, filled = _NO_VALUE.subn(b'": null', mended)
    if filled:
        repairs["values"] += filled
    return mended


def restore_backslashes(name: str) -> str:
    """Undo the decoding of raw backslashes that happened to be valid escapes."""
    return name.translate(_LOOKED_LIKE_ESCAPES)


def _mend_event(text: bytes, repairs: Counter[str]) -> bytes | None:
    """One event as valid JSON, or None if this text is not one event."""
    if _is_event(text):
        return text
    renamed = _NAME.sub(_quote_name, text, count=1)
    if _is_event(renamed):
        repairs["names"] += 1
        return renamed
    bare = _with_plain_args(renamed)
    if bare is not None and _is_event(bare):
        repairs["args"] += 1
        return bare
    return None


def is_event(text: bytes) -> bool:
    """Whether this text is exactly one event, once mended."""
    return _is_event(text) or _mend_event(_mend_text(text, Counter()), Counter()) is not None


def _mend_events(text: bytes, repairs: Counter[str]) -> Iterator[bytes]:
    """Each event of a comma-separated run as valid JSON. What cannot be mended is counted as dropped."""
    fragments: list[bytes] = []
    depth = 0
    for piece in _pieces(text):
        event = _mend_event(piece, repairs)
        if event is None:
            # An event that holds a list of objects falls apart at their seams.
            fragments.append(piece)
            depth += piece.count(b"{") - piece.count(b"}")
            if depth > 0:
                continue
            event = _mend_event(b",".join(fragments), repairs) if len(fragments) > 1 else None
            repairs["dropped"] += event is None
        elif fragments:
            repairs["dropped"] += 1
        fragments, depth = [], 0
        if event is not None:
            yield event
    repairs["dropped"] += bool(fragments)


def _pieces(text: bytes) -> Iterator[bytes]:
    start = 0
    for seam in SEAM.finditer(text):
        yield text[start : seam.start() + 1]
        start = seam.end()
    yield text[start:]


def _is_event(text: bytes) -> bool:
    try:
        return bool(EVENT.decode(text).ph)
    except UNDECODABLE:
        return False


def _quote_name(match: re.Match[bytes]) -> bytes:
    # Backslashes are valid by now, so only quotes and line breaks are left to deal with.
    parts = re.split(rb"(\\.)", match[2].translate(None, b"\r\n").replace(b"\t", b" "))
    parts[::2] = [part.replace(b'"', b'\\"') for part in parts[::2]]
    return match[1] + b"".join(parts) + match[3]


def _with_plain_args(text: bytes) -> bytes | None:
    """The event with only the numeric arguments that link it to others. Kineto writes `args` last."""
    found = _ARGS.search(text)
    if found is None or text.count(b'"ph"') != 1 or text.count(b"{") != text.count(b"}"):
        return None
    pairs = _SIMPLE_PAIR.findall(text, found.end())
    kept = {key.decode(): msgspec.Raw(value) for key, value in pairs if key in _KNOWN_ARGS}
    return text[: found.end()] + msgspec.json.encode(kept) + b"}"

"""The few top-level keys that are used. The rest is never decoded: it can be broken, and can hold secrets."""

import re

import msgspec

from torchwhy.trace.shapes import UNDECODABLE

_BASE = re.compile(rb'"baseTimeNanoseconds"\s*:\s*"?(\d{1,19})\b')
_RANK = re.compile(rb'"distributedInfo"\s*:\s*\{(?:[^{}]|\{[^{}]*\})*?"rank"\s*:\s*(\d{1,9})\b')
_WORLD_SIZE = re.compile(rb'"world_size"\s*:\s*(\d{1,9})\b')
_WAS_CUT = re.compile(rb'"sourceWasCutOff"\s*:\s*true')
_DEVICES = re.compile(rb'"deviceProperties"\s*:\s*(\[[^\]]*\])')


class _Device(msgspec.Struct):
    id: int = -1
    name: str | None = None
    major: int = msgspec.field(name="computeMajor", default=0)


class Header(msgspec.Struct):
    base_ns: int
    rank: int | None
    world_size: int
    devices: dict[int, str]
    compute_major: int
    source_was_cut: bool  # this is our export of a file that was cut off


def parse_header(text: bytes) -> Header:
    """Reads what stands before and after the events; these keys occur on either side."""
    base, rank, listed = _BASE.search(text), _RANK.search(text), _DEVICES.search(text)
    try:
        devices = msgspec.json.decode(listed[1], type=list[_Device], strict=False) if listed else []
    except UNDECODABLE:
        devices = []  # they only lend a name to the output
    return Header(
        base_ns=int(base[1]) if base else 0,
        rank=int(rank[1]) if rank else None,
        world_size=max(int(size[1]), 1) if (size := _WORLD_SIZE.search(text)) else 1,
        devices={device.id: device.name or "" for device in devices},
        compute_major=min((device.major for device in devices), default=0),
        source_was_cut=bool(_WAS_CUT.search(text)),
    )

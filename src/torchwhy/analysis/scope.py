"""Narrowing to some steps or one device."""

import re

import msgspec
import numpy as np

from torchwhy.errors import TorchwhyError
from torchwhy.trace.arrays import Mask, groups
from torchwhy.trace.events import Events
from torchwhy.wording import listed

_RANGE = re.compile(r"\s*(\d{1,18})\s*(?:(-)\s*(\d{1,18})?\s*)?")


class Scope(msgspec.Struct, frozen=True):
    steps: str | None = None
    device: int | None = None
    phase: str | None = None  # of generation, for tables


def require_timings(events: Events) -> None:
    if not events.has_timings:
        raise TorchwhyError(f"{events.files[0]} holds memory, and no timings. `torchwhy explain` shows what it has.")


def choose_device(events: Events, wanted: int | None) -> int | None:
    """The wanted device, or else the busiest. None when there is no device work."""
    busy = {device: events.device.union(rows).total for device, rows in groups(events.device.device)}
    if wanted is None:
        return max(busy, key=busy.__getitem__, default=None)
    if wanted not in busy:
        has = f"it has work on {listed(list(busy))}" if busy else "it has no device work"
        raise TorchwhyError(f"The trace has nothing on device {wanted}: {has}.")
    return wanted


def choose_steps(events: Events, wanted: str) -> Mask:
    """Steps by their numbers: "3", "3-5" (both ends included), "3-" or "3,7-9"."""
    number = events.steps.number
    chosen = np.zeros(len(number), dtype=bool)
    for part in wanted.split(","):
        if not (match := _RANGE.fullmatch(part)):
            raise TorchwhyError(f"Cannot read the steps {wanted!r}: write them like 3, 3-5 or 3,7-9.")
        last = int(match[3]) if match[3] else number.max() if match[2] else int(match[1])
        chosen |= (number >= int(match[1])) & (number <= last)
    if events.steps.source == "window":
        raise TorchwhyError("This trace has no steps to choose from: it is read as one window.")
    if not chosen.any():
        raise TorchwhyError(f"The trace has no step {wanted}: it has {listed(number.tolist())}.")
    return chosen

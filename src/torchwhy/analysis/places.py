"""Where in the user's own code something happened."""

import re
from collections import Counter
from functools import cached_property

import msgspec
import numpy as np

from torchwhy.trace.arrays import NONE, Ints, distinct, sum_by, take
from torchwhy.trace.columns import Spans
from torchwhy.trace.events import Events
from torchwhy.trace.names import is_library_file
from torchwhy.trace.run import Site

_FRAME = re.compile(r"(.+)\((\d{1,9})\): (.+)")


class Spots(msgspec.Struct, frozen=True):
    """Moments on host threads, each with the time that it stands for."""

    thread: Ints
    time: Ints
    weight: Ints
    rows: Ints | None = None  # the host events that they stand for, if they are events


class Place(msgspec.Struct, frozen=True):
    site: Site | None
    module: str | None


class Places:
    def __init__(self, events: Events) -> None:
        self._events = events

    @cached_property
    def code(self) -> Spans:
        """The user's lines in a recorded run. In a bare trace, the user's functions."""
        events = self._events
        return events.lines if events.lines is not None else events.frames_named(_is_users)

    def site(self, code: int) -> Site | None:
        if code == NONE:
            return None
        if self._events.run and self._events.lines is not None:
            return self._events.run.sites[code]
        frame = _FRAME.fullmatch(self.code.names[code])
        return Site(frame[1], int(frame[2]), function=frame[3]) if frame else None

    def codes(self, spots: Spots) -> tuple[Ints, Ints]:
        """For each spot, the name in `code` and the name in `Events.modules`, or NONE."""
        return self.innermost(self.code, spots), self.innermost(self._events.modules, spots)

    def innermost(self, spans: Spans, spots: Spots) -> Ints:
        own = spans.enclosing(spots.thread, spots.time)
        through_crew = spans.enclosing(self._events.crew[spots.thread], spots.time)
        return take(spans.name, np.where(own == NONE, through_crew, own))

    def module_groups(self, codes: Ints) -> dict[int, str]:
        """The name under which each of these modules is reported, together with those like it."""
        used = distinct(codes[codes != NONE]).tolist()
        return dict(zip(used, group_modules([self._events.modules.names[code] for code in used]), strict=True))

    def heaviest(self, spots: Spots) -> Place:
        """The site with the most weight, and the module that holds at least half of all of it."""
        code, module = self.codes(spots)
        weight = spots.weight + 1
        by_site = sum_by(code, weight, len(self.code.names))
        site = int(by_site.argmax()) if by_site.any() and 10 * by_site.max() >= weight.sum() else NONE
        totals, by_name = sum_by(module, weight, len(self._events.modules.names)), Counter[str]()
        for used, group in self.module_groups(module).items():
            by_name[group] += int(totals[used])
        return Place(self.site(site), next((name for name, total in by_name.items() if 2 * total > weight.sum()), None))


def group_modules(names: list[str]) -> list[str]:
    """Each name, with a star for its numbers where several differ only in those: `layers.*.attn`."""
    starred = [re.sub(r"(?<![^._])\d+(?![^. ])", "*", re.sub(r"^\d+ \((.*)\)$", r"\1", name)) for name in names]
    members: dict[str, set[str]] = {}
    for pattern, name in zip(starred, names, strict=True):
        members.setdefault(pattern, set()).add(name)
    return [pattern if len(members[pattern]) > 1 else name for pattern, name in zip(starred, names, strict=True)]


def _is_users(name: str) -> bool:
    if name.startswith(("<", "nn.Module", "torch/")) or "): " not in name:
        return False
    return not is_library_file(name.rpartition("(")[0])

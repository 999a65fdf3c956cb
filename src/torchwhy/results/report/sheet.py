"""A timeline as the page holds it: lanes, and one table of the slices drawn in them."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import msgspec
import numpy as np

from torchwhy.read.batch import interner
from torchwhy.trace.arrays import NONE, Ints, map_names, number_rows
from torchwhy.wording import printable

MAX_NAME_LENGTH = 2000
MAX_EXPLAINED = 20_000  # distinct names, or sets of facts, of one sort; the rest go without

# Columns that a slice may lack. The first five are other slices: what it lies in, or was launched by.
_OPTIONAL = ("parent", "source", "module", "label", "forward", "facts", "own", "device", "queued", "critical")

Facts = dict[str, str]


def shown(text: str) -> str:
    return printable(text[:MAX_NAME_LENGTH])


class Lane(msgspec.Struct, frozen=True):
    title: str
    hint: str
    kind: str  # "steps", "ledger", "path", "rank" or "slices"
    folded_levels: int  # shown before the reader opens it


class Meaning(msgspec.Struct, frozen=True):
    short_name: str
    summary: str
    parts: Facts


class Slices(msgspec.Struct, frozen=True):
    """Within one level of a lane, slices are in order of their start. Times are nanoseconds."""

    lanes: list[Lane]
    names: list[str]
    meanings: dict[int, Meaning]
    looks: list[str]  # what the `look` column stands for: a colour of the stylesheet
    facts: list[Facts]
    columns: dict[str, Ints]

    @property
    def looks_in_use(self) -> list[str]:
        return [self.looks[look] for look in np.flatnonzero(np.bincount(self.columns["look"]))]


class Sheet:
    """Collects slices. Each keeps the number that `add` gave it, so later ones can link to it."""

    def __init__(self) -> None:
        self._lanes: list[tuple[tuple[int, ...], Lane]] = []
        self._names: dict[str, int] = interner()
        self._looks: dict[str, int] = interner()
        self._meanings: dict[int, Meaning] = {}
        self._facts: list[Facts] = []
        self._blocks: list[dict[str, Any]] = []
        self.size = 0
        self.shift = 0  # from the clock of what is added next to the sheet's own

    def lane(self, order: tuple[int, ...], title: str, hint: str, kind: str = "slices", folded_levels: int = 1) -> int:
        self._lanes.append((order, Lane(title, hint, kind, folded_levels)))
        return len(self._lanes) - 1

    def looks(self, looks: Sequence[str]) -> Ints:
        return np.array([self._looks[look] for look in looks])

    def names(self, names: Sequence[str], codes: Ints, explain: Callable[[str], Meaning | None] | None = None) -> Ints:
        asked = count()

        def number(name: str) -> int:
            code = self._names[name := shown(name)]
            if explain and next(asked) < MAX_EXPLAINED and (meaning := explain(name)):
                self._meanings[code] = meaning
            return code

        return map_names(names, codes, number)

    def facts(self, keys: Sequence[Ints], describe: Callable[[int], Facts]) -> Ints:
        """Rows that agree in these columns share their facts. `describe` is given one such row."""
        kind, example = number_rows(*keys)
        numbers = np.full(len(example), NONE)
        for position, row in enumerate(example[:MAX_EXPLAINED].tolist()):
            if facts := describe(row):
                numbers[position] = len(self._facts)
                self._facts.append({title: shown(text) for title, text in facts.items()})
        return numbers[kind]

    def add(self, start: Ints, end: Ints, *, lane: Ints | int, name: Ints, look: Ints, **more: Any) -> Ints:
        defaults = {"level": 0, **dict.fromkeys(_OPTIONAL, NONE)}
        block = {
            "start": start + self.shift,
            "length": end - start,
            "lane": lane,
            "name": name,
            "look": look,
            **defaults,
            **more,
        }
        self._blocks.append({column: np.broadcast_to(values, len(start)) for column, values in block.items()})
        self.size += len(start)
        return np.arange(self.size - len(start), self.size)

    def finish(self) -> Slices:
        columns = {key: np.concatenate([b[key] for b in self._blocks], dtype=np.int64) for key in self._blocks[0]}
        order = sorted(range(len(self._lanes)), key=lambda lane: self._lanes[lane][0])
        columns["lane"] = np.argsort(order)[columns["lane"]]
        lanes = [self._lanes[lane][1] for lane in order]
        return Slices(lanes, list(self._names), self._meanings, list(self._looks), self._facts, columns)

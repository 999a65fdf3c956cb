"""Joins the batches of one or more files into flat tables on one clock, with one set of names."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from torchwhy.read.batch import NO_TIME, Part, interner
from torchwhy.read.decode import DecodedFile
from torchwhy.read.repair import restore_backslashes
from torchwhy.trace.arrays import NONE, Ints, Mask

Table = dict[str, Ints]
_Symbol = TypeVar("_Symbol")

_HOUR_NS = 3600 * 10**9
_FARTHEST_NS = 30 * 24 * _HOUR_NS  # from the middle of the trace; also the longest event
_LATEST_US = 4 * 10**15
_TEXTS = ("dims", "dtypes", "values", "stack", "message", "resources")


class Gathered:
    def __init__(self, files: Sequence[DecodedFile]) -> None:
        self.base_ns = min(file.header.base_ns for file in files)
        self.misplaced = 0  # events left out so far, because their time is missing or impossible
        self._batches = [batch for file in files for batch in file.batches]
        self._offsets = [file.header.base_ns - self.base_ns for file in files]
        file_of = [number for number, file in enumerate(files) for _ in file.batches]
        parts = [(file_of[n], part, n) for n, batch in enumerate(self._batches) for part in batch.parts]
        self._parts = sorted(parts, key=lambda entry: (entry[0], entry[1].chunk))
        self.groups = {part.group for _, part, _ in parts if part.columns["ts"]}
        self.raw_backslashes = any(batch.repairs["backslashes"] for batch in self._batches)
        self.names, self._name_codes = _merge([batch.names for batch in self._batches])
        if self.raw_backslashes:
            self.names = [restore_backslashes(name) for name in self.names]
        self.texts, self._text_codes = _merge([batch.texts for batch in self._batches])
        self.tracks, self._track_codes = _merge([batch.tracks for batch in self._batches])
        self.process_names = {pid: name for b in self._batches for pid, name in b.process_names.items()}

    @cached_property
    def _frame_symbols(self) -> tuple[list[str], list[Ints]]:
        return _merge([batch.frame_names for batch in self._batches])

    @property
    def frame_names(self) -> list[str]:
        # No path holds a control character, so this is right even where every backslash decoded.
        return [name if name.isprintable() else restore_backslashes(name) for name in self._frame_symbols[0]]

    def table(self, groups: Sequence[str], **defaults: int) -> Table:
        """These groups' events in file order: `start`, `end`, `file`, `track`, `group` and the named columns.

        `group` is the position in `groups`. A column that a group lacks is filled with its default.
        """
        chosen = [entry for entry in self._parts if entry[1].group in groups]
        sizes = [len(part.columns["ts"]) // 8 for _, part, _ in chosen]
        defaults["track"] = NONE
        present = {column for _, part, _ in chosen for column in part.columns}
        table: Table = {column: np.empty(sum(sizes), np.int64) for column in [*defaults, "start", "end"]}
        for column in {*defaults} - present:
            table[column] = np.broadcast_to(np.int64(defaults.pop(column)), sum(sizes))  # takes no memory
        table["group"] = np.repeat(np.array([groups.index(p.group) for _, p, _ in chosen], np.int8), sizes)
        table["file"] = np.repeat(np.array([file for file, _, _ in chosen], np.int32), sizes)
        stop = 0
        for (file, part, batch), size in zip(chosen, sizes, strict=True):
            rows, stop = slice(stop, stop + size), stop + size
            table["start"][rows] = _start_ns(part) + min(self._offsets[file], _FARTHEST_NS * 4)
            table["end"][rows] = _duration_ns(part)
            for column, default in defaults.items():
                table[column][rows] = self._column(part, batch, column) if column in part.columns else default
        return self._without_misplaced(table)

    def _column(self, part: Part, batch: int, column: str) -> Ints:
        values = np.frombuffer(part.columns[column], dtype=np.int64)
        if column == "name":
            return (self._frame_symbols[1] if part.group == "frame" else self._name_codes)[batch][values]
        if column == "track":
            return self._track_codes[batch][values]
        return self._text_codes[batch][values] if column in _TEXTS else values

    def _without_misplaced(self, table: Table) -> Table:
        start, duration = table["start"], table["end"]
        timed = (start > NO_TIME // 2) & (duration >= 0)
        sample = np.sort(start[timed][:: len(start) // 1000 + 1])
        middle = int(sample[len(sample) // 2]) if len(sample) else 0
        sound = timed & (np.abs(start - middle) < _FARTHEST_NS)
        if middle > _HOUR_NS:
            sound &= start != 0  # Kineto clamps a time that it failed to take
        table["end"] += start
        self.misplaced += len(start) - int(sound.sum())
        return select(table, sound)


def select(table: Table, rows: Ints | Mask) -> Table:
    if rows.dtype == bool and rows.all():
        return table
    rows = np.flatnonzero(rows) if rows.dtype == bool else rows
    return {column: _pick(values, rows) for column, values in table.items()}


def reorder(table: Table, order: Ints) -> None:
    """In place and a column at a time, so that a large table is never held twice."""
    for column, values in table.items():
        table[column] = _pick(values, order)


def _pick(values: Ints, rows: NDArray[Any]) -> Ints:
    is_constant = len(values) > 1 and values.strides == (0,)
    return np.broadcast_to(values[0], len(rows)) if is_constant else values[rows]


def _merge(lists: list[list[_Symbol]]) -> tuple[list[_Symbol], list[Ints]]:
    """One list of symbols, and for each given list the new number of each of its own."""
    if len(lists) == 1:
        return lists[0], [np.arange(len(lists[0]))]
    merged: dict[_Symbol, int] = interner()
    codes: list[Ints] = [np.fromiter(map(merged.__getitem__, own), np.int64, len(own)) for own in lists]
    return list(merged), codes


def _start_ns(part: Part) -> Ints:
    if part.clock == "float_us":
        fraction, whole = np.modf(np.frombuffer(part.columns["ts"], dtype=np.float64))
        return np.asarray(whole.astype(np.int64) * 1000 + np.rint(fraction * 1000).astype(np.int64))
    values = np.frombuffer(part.columns["ts"], dtype=np.int64)
    if part.clock == "ns":
        return values
    return np.where((values > -_LATEST_US) & (values < _LATEST_US), values * 1000, NO_TIME)


def _duration_ns(part: Part) -> Ints | int:
    if "dur" not in part.columns:
        return 0
    microseconds = np.frombuffer(part.columns["dur"], dtype=np.float64)
    sound = np.where(np.abs(microseconds) < _FARTHEST_NS / 1000, microseconds, -1)
    return np.asarray(np.rint(sound * 1000), dtype=np.int64)

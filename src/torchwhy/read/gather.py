"""Joins the batches of one or more files into flat tables on one clock, with one set of names."""

from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from torchwhy.read.batch import CODE_COLUMNS, LATEST_US, NO_TIME, TEXT_COLUMNS, Part, Track
from torchwhy.read.decode import DecodedFile
from torchwhy.read.repair import restore_backslashes
from torchwhy.read.symbols import merge
from torchwhy.trace.arrays import NONE, Floats, Ints, Mask

Table = dict[str, Ints]
_Symbol = TypeVar("_Symbol")

_HOUR_NS = 3600 * 10**9
BESIDE = " overlapping "  # in the id of an export's spare thread, after the id of the true one
FARTHEST_NS = 30 * 24 * _HOUR_NS  # from the middle of the trace; also the longest event

_WIDE = ("ts", "dur", "size")  # never narrowed, since they are summed


class Gathered:
    def __init__(self, files: Sequence[DecodedFile]) -> None:
        self.base_ns = min(file.header.base_ns for file in files)
        self.misplaced = 0  # events left out so far, because their time is missing or impossible
        self._batches = [batch for file in files for batch in file.batches]
        self._offsets = [file.header.base_ns - self.base_ns for file in files]
        file_of = [number for number, file in enumerate(files) for _ in file.batches]
        parts = [(file_of[n], part, n) for n, batch in enumerate(self._batches) for part in batch.parts]
        self._parts = sorted(parts, key=lambda entry: (entry[0], entry[1].chunk))
        self._chunks = sorted((file_of[n], chunk, n) for n, batch in enumerate(self._batches) for chunk in batch.chunks)
        self.groups = {part.group for _, part, _ in parts if part.count}
        self.raw_backslashes = any(batch.repairs["backslashes"] for batch in self._batches)
        self.names, self._name_codes = self._merge(0, [batch.names for batch in self._batches])
        self.framework_roles = np.empty(len(self.names), dtype=np.int8)
        for batch, codes in zip(self._batches, self._name_codes, strict=True):
            self.framework_roles[codes] = np.frombuffer(batch.roles, np.int8)
        if self.raw_backslashes:
            self.names = [restore_backslashes(name) for name in self.names]
        self.texts, self._text_codes = self._merge(2, [batch.texts for batch in self._batches])
        self.tracks, track_codes = self._merge(3, [batch.tracks for batch in self._batches])
        homes = _home_tracks(self.tracks)
        self._track_codes = [homes[codes] for codes in track_codes]
        self.process_names = {pid: name for b in self._batches for pid, name in b.process_names.items()}

    @cached_property
    def _frame_symbols(self) -> tuple[list[str], list[Ints]]:
        return self._merge(1, [batch.frame_names for batch in self._batches])

    @property
    def frame_names(self) -> list[str]:
        # No path holds a control character, so this is right even where every backslash decoded.
        return [name if name.isprintable() else restore_backslashes(name) for name in self._frame_symbols[0]]

    def _merge(self, which: int, lists: list[list[_Symbol]]) -> tuple[list[_Symbol], list[Ints]]:
        return merge(lists, [(batch, self._batches[batch].chunks[chunk][which]) for _, chunk, batch in self._chunks])

    def table(self, groups: Sequence[str], **defaults: int) -> Table:
        """These groups' events in file order: `start`, `end`, `file`, `track`, `group` and the named columns.

        `group` is the position in `groups`. A column that a group lacks is filled with its default. Each column is
        as narrow as its values allow, and leaves the batches as it is made: a group can be gathered only once.
        """
        chosen = [entry for entry in self._parts if entry[1].group in groups]
        sizes = [part.count for _, part, _ in chosen]
        table = {
            "group": _repeated([groups.index(part.group) for _, part, _ in chosen], sizes),
            "file": _repeated([file for file, _, _ in chosen], sizes),
        }
        for column, default in {"ts": 0, "dur": 0, "track": NONE, **defaults}.items():
            if column in ("ts", "dur") or any(column in part.columns for _, part, _ in chosen):
                table[column] = self._column(chosen, column, default)
            else:
                table[column] = _repeated([default], [sum(sizes)])
            for batch, group in product(self._batches, groups):
                batch.store.pop((group, column), None)
        table["start"], table["end"] = table.pop("ts"), table.pop("dur")
        return self._without_misplaced(table)

    def _column(self, chosen: list[tuple[int, Part, int]], column: str, default: int) -> Ints:
        whole: Ints = np.empty(
            sum(part.count for _, part, _ in chosen), np.int64 if column in _WIDE else _stored_as(column)
        )
        stop = 0
        for file, part, batch in chosen:
            rows, stop = slice(stop, stop + part.count), stop + part.count
            whole[rows] = self._values(file, part, batch, column) if column in part.columns else default
        return whole if column in (*_WIDE, "name") else narrowed(whole)

    def _values(self, file: int, part: Part, batch: int, column: str) -> Ints:
        values: Ints = np.frombuffer(
            self._batches[batch].store[part.group, column], _stored_as(column), part.count, part.columns[column]
        )
        if column == "ts":
            return _start_ns(values, part.clock) + min(self._offsets[file], FARTHEST_NS * 4)
        if column == "dur":
            return _duration_ns(values.view(np.float64))
        if column == "name":
            return (self._frame_symbols[1] if part.group == "frame" else self._name_codes)[batch][values]
        if column == "track":
            return self._track_codes[batch][values]
        return self._text_codes[batch][values] if column in TEXT_COLUMNS else values

    def _without_misplaced(self, table: Table) -> Table:
        start, duration = table["start"], table["end"]
        sound = (start > NO_TIME // 2) & (duration >= 0)
        every = slice(None, None, len(start) // 1000 + 1)
        sample = np.sort(start[every][sound[every]])
        middle = int(sample[len(sample) // 2]) if len(sample) else int(start.max(where=sound, initial=0))
        sound &= (start > middle - FARTHEST_NS) & (start < middle + FARTHEST_NS)
        if middle > _HOUR_NS:
            sound &= start != 0  # Kineto clamps a time that it failed to take
        table["end"] += start
        self.misplaced += len(start) - int(sound.sum())
        del start, duration
        return keep_rows(table, sound)


def _home_tracks(tracks: list[Track]) -> Ints:
    """An export sets crossing calls beside their thread. Here they go back to it."""
    codes = {(pid, str(tid)): code for code, (pid, tid) in enumerate(tracks)}
    homes = [
        codes.get((pid, str(tid).partition(BESIDE)[0]), code) if BESIDE in str(tid) else code
        for code, (pid, tid) in enumerate(tracks)
    ]
    return np.array(homes, dtype=np.int64)


def _stored_as(column: str) -> type:
    return np.int32 if column in CODE_COLUMNS else np.int64


def _repeated(values: list[int], counts: list[int]) -> Ints:
    if not any(counts):
        return np.empty(0, dtype=np.int64)
    if len(set(values)) == 1:
        return np.broadcast_to(np.int64(values[0]), sum(counts))  # takes no memory
    return np.repeat(narrowed(np.array(values, dtype=np.int64)), counts)


def narrowed(values: Ints) -> Ints:
    """With room to spare, so that a value and its neighbours can be added and subtracted."""
    reach = max(int(values.max(initial=0)), -int(values.min(initial=0)))
    return values.astype(np.int16 if reach < 2**14 else np.int32 if reach < 2**30 else np.int64, copy=False)


def keep_rows(table: Table, rows: Mask) -> Table:
    """As `select`, but in place."""
    if not rows.all():
        reorder(table, np.flatnonzero(rows))
    return table


def select(table: Table, rows: Ints | Mask) -> Table:
    if rows.dtype == bool and rows.all():
        return table
    rows = np.flatnonzero(rows) if rows.dtype == bool else rows
    return {column: _pick(values, rows) for column, values in table.items()}


def reorder(table: Table, order: Ints) -> None:
    """In place and a column at a time, so that a large table is never held twice."""
    for column in table:
        table[column] = _pick(table[column], order)


def _pick(values: Ints, rows: NDArray[Any]) -> Ints:
    is_constant = len(values) > 1 and values.strides == (0,)
    return np.broadcast_to(values[0], len(rows)) if is_constant else values[rows]


def _start_ns(values: Ints, clock: str) -> Ints:
    if clock == "float_us":
        fraction, whole = np.modf(values.view(np.float64))
        return np.asarray(whole.astype(np.int64) * 1000 + np.rint(fraction * 1000).astype(np.int64))
    if clock == "ns":
        return values
    return np.where((values > -LATEST_US) & (values < LATEST_US), values * 1000, NO_TIME)


def _duration_ns(microseconds: Floats) -> Ints:
    sound = np.where(np.abs(microseconds) < FARTHEST_NS / 1000, microseconds, -1)
    return np.asarray(np.rint(sound * 1000), dtype=np.int64)

"""Reads a run folder: the light windows for their timings, joined to what the detail window and the logs add."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from torchwhy.errors import TorchwhyError
from torchwhy.read.assemble import Assembly
from torchwhy.read.batch import interner
from torchwhy.read.decode import decode_file
from torchwhy.read.line_log import LineLog, short_path, threads_in
from torchwhy.read.manifest import Log, Manifest, Rank, Window, read_json, read_manifest
from torchwhy.read.memory_only import without_timings
from torchwhy.read.rank_readers import RankReaders
from torchwhy.read.ranks import rank_in_name
from torchwhy.trace import join
from torchwhy.trace.arrays import NONE, Ints, take
from torchwhy.trace.columns import MemoryEvents, Spans, Steps
from torchwhy.trace.events import Events
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.kinds import Note, Role
from torchwhy.trace.memory import Census, Failure, Use
from torchwhy.trace.names import STEP_PREFIX
from torchwhy.trace.run import Run, Site

FAILURE_FILES = "rank*.out-of-memory.json"
TYPICAL_BYTES = 200 << 20  # of one rank's windows, for a large model
LARGE_TENSOR_BYTES = 1 << 20
UNMAPPED_BYTES_PER_NS = 5  # at the slowest


def ranks_of_run(manifest_path: Path) -> RankReaders:
    folder, manifest = manifest_path.parent.absolute(), read_manifest(manifest_path)
    failures = read_failures(folder, manifest)
    usable = {rank.rank: rank for rank in manifest.ranks if rank.own_traces or _windows(rank, "light")}
    if not usable and not failures:
        notes = [*manifest.notes, *(note for rank in manifest.ranks[:1] for note in rank.notes)]
        raise TorchwhyError(" ".join(note.message for note in notes) or f"{folder} holds no recording.")
    if not usable:
        return RankReaders({min(failures): partial(_failure_only, manifest_path, failures[min(failures)])}, 0)
    # Each reader gets only its own rank's part of the manifest, since it may be sent to another process.
    common = msgspec.structs.replace(manifest, ranks=[])
    unrecorded = next((failure for number, failure in failures.items() if number not in usable), None)
    readers = {
        number: partial(_read_rank, folder, common, usable[number], failures.get(number, unrecorded))
        for number in sorted(usable)
    }
    return RankReaders({**readers}, TYPICAL_BYTES)


def _failure_only(path: Path, failure: Failure) -> Events:
    events = without_timings(path)
    events.failure = failure
    return events


def _read_rank(folder: Path, manifest: Manifest, rank: Rank, failure: Failure | None) -> Events:
    if _windows(rank, "light"):
        events = _recorded(folder, manifest, rank)
    else:
        events = Assembly([decode_file(folder / rank.own_traces[-1])]).events()
    events.rank, events.world_size, events.failure = rank.rank, rank.world_size, failure
    # The recorder looks for steps as the job runs; the trace can show a loop that it could not see.
    outdated = "no-steps" if events.steps.source != "window" else None
    events.health += [note for note in (*manifest.notes, *rank.notes) if note.code != outdated]
    return events


def read_failures(folder: Path, manifest: Manifest) -> dict[int, Failure]:
    """By rank. A job can run out of memory long after run.json was written, so that does not list these."""
    failures = {}
    for path in sorted(folder.glob(FAILURE_FILES)):
        failure = read_json(path, Failure)
        site = failure.site and msgspec.structs.replace(failure.site, file=short_path(failure.site.file, manifest))
        failures[rank_in_name(path.name) or 0] = msgspec.structs.replace(failure, site=site)
    return failures


def _windows(rank: Rank, kind: str) -> list[Window]:
    return sorted((window for window in rank.windows if window.kind == kind), key=lambda window: window.start_ns)


def _recorded(folder: Path, manifest: Manifest, rank: Rank) -> Events:
    light = _windows(rank, "light")
    events = _read_windows(folder, light)
    baseline, total = rank.baseline_ns, rank.baseline_total_ns
    if len(tokens := [ns for request in rank.requests for ns in request.unprofiled_ns(slice(1, None))]) > 2:
        baseline, total = tokens, sum(tokens)  # the recorder's own baseline has prefills among its steps
    waited = rank.baseline_core_wait_ns / (rank.baseline_total_ns or 1)
    waits = {
        start - events.origin_ns: ns
        for window in light
        for (start, _), ns in zip(window.steps, window.core_wait_ns, strict=False)
    }
    events.run = Run(baseline, total, rank.facts, [], rank.hardware, rank.versions, rank.requests, waited, waits)
    try:
        events.run.sites.extend(_add_detail(events, folder, manifest, _windows(rank, "detail")[-1:], light))
    except TorchwhyError as error:
        events.health.append(Note("no-detail", f"Lines, modules and shapes are missing: {error}"))
    return events


def _read_windows(folder: Path, windows: Sequence[Window]) -> Events:
    keep = _intervals([(window.start_ns, max(window.end_ns, window.start_ns + 1)) for window in windows])
    events = Assembly([decode_file(folder / window.trace) for window in windows]).events(keep=keep)
    origin = events.origin_ns
    seen = events.windows
    events.windows = Intervals.union(np.append(seen.start, keep.start - origin), np.append(seen.end, keep.end - origin))
    events.host_end = int(keep.end[-1]) - origin
    pauses = _intervals([(start, end) for window in windows for start, end, _ in window.gc])
    events.collections = Intervals(pauses.start - origin, pauses.end - origin)
    spans = sorted((*span, index) for index, window in enumerate(windows) for span in window.steps)
    if spans:
        start, end, stretch = np.array(spans, dtype=np.int64).T
        start, end = start - origin, np.maximum(start, end) - origin
        whole = np.ones(len(spans), dtype=bool)
        events.known_steps = Steps("recorded", _step_numbers(events, start, end), start, end, whole, stretch)
    else:
        events.host.role[events.host.role == Role.STEP] = Role.UNENDED_STEP
    return events


def _intervals(spans: Sequence[tuple[int, int]]) -> Intervals:
    return Intervals.union(*np.array(spans, dtype=np.int64).reshape(-1, 2).T)


def _step_numbers(events: Events, start: Ints, end: Ints) -> Ints:
    """As the labels in the trace number them. The step that a recording begins with has no label."""
    host = events.host
    marks = host.subset(np.asarray(host.role == Role.STEP))
    around = marks.enclosing(np.full(len(start), events.main_thread), (start + end) // 2)
    numbers = np.array([int(host.names[code].removeprefix(STEP_PREFIX)) for code in marks.name.tolist()], np.int64)
    return np.where(around == NONE, np.arange(len(start)), take(numbers, around))


def _add_detail(
    events: Events, folder: Path, manifest: Manifest, details: list[Window], light: list[Window]
) -> list[Site]:
    """Give the events their lines, modules, shapes, frames and memory. Returns what the lines' names stand for."""
    window, logged = events, light[0].log

    def carry(spans: Spans) -> Spans:
        return spans if window is events else join.carry_spans(spans, matches, threads)

    if details and events.known_steps:
        window, logged = _read_windows(folder, details), details[0].log
        matches = join.match_steps(events, window) if window.known_steps else []
        threads = threads_in(events, window.thread_ids)
        window.run, events.detail = events.run, window
        events.health += [note for note in window.health if note not in events.health]
        _copy_shapes(events, window, matches)
        events.read_memory = lambda: _shifted(window.memory, threads, window.origin_ns - events.origin_ns)
        releases = carry(_releases(window.memory))
        events.releases = Intervals.union(releases.start, releases.end)
        prefills = len(_prefill_time(events).start) if events.run and events.run.requests else 0
        if len(matches) < len(events.steps) - prefills:
            unlike = f"{len(events.steps) - len(matches)} of {len(events.steps)} steps"
            events.health.append(Note("steps-differ", f"{unlike} are unlike the detail window's, and have no lines."))
    if not logged:
        return []
    stored = read_json(folder / logged, Log)
    log = LineLog(stored, manifest, window)
    window.lines, window.logged_modules = log.lines(), log.modules()
    window.censuses = [_census(rows) for rows in stored.tensors] if len(stored.tensors) == 2 else []
    window.first_census = stored.first_tensors and (stored.first_tensors[0], _census(stored.first_tensors[1]))
    events.lines, events.logged_modules = carry(window.lines), carry(window.logged_modules)
    events.read_frames = lambda: carry(log.functions())
    return log.sites


def _census(rows: Sequence[tuple[int, int, int, str]]) -> Census:
    uses = {use.key: use for use in Use}
    coded = [(*figures, uses.get(use, Use.OTHER)) for *figures, use in rows]
    return Census(*np.array(coded, dtype=np.int64).reshape(-1, 4).T)


def _copy_shapes(events: Events, detail: Events, matches: Sequence[join.StepMatch]) -> None:
    host = events.host
    texts: dict[bytes, int] = interner(host.texts)
    codes = np.array([texts[text] for text in detail.host.texts])
    if events.run and events.run.requests:  # a prefill runs the same operators as a token, on other shapes
        ours, theirs = (_prefill_time(each) for each in (events, detail))
        matches = [
            each
            for each in matches
            if ours.covers(each.light_times[-1:] - 1) == theirs.covers(each.detail_times[-1:] - 1)
        ]
    for column in ("dims", "dtypes", "values"):
        copied = np.zeros(len(host), dtype=np.int64)
        for match in matches:
            copied[match.light_rows] = codes[getattr(detail.host, column)[match.detail_rows]]
        setattr(host, column, copied)
    host.texts = list(texts)


def _prefill_time(events: Events) -> Intervals:
    passes = events.passes
    return Intervals(passes.start[passes.prefill], passes.end[passes.prefill]) if passes else Intervals.none()


def _releases(memory: MemoryEvents) -> Spans:
    """Unmapping a large tensor takes milliseconds outside any operator, and would pass for slow Python."""
    rows = np.flatnonzero((memory.device == NONE) & (memory.size <= -LARGE_TENSOR_BYTES))
    start = memory.time[rows]
    return Spans([""], rows * 0, memory.thread[rows], start, start - memory.size[rows] // UNMAPPED_BYTES_PER_NS)


def _shifted(memory: MemoryEvents, threads: Ints, by_ns: int) -> MemoryEvents:
    return msgspec.structs.replace(memory, thread=np.maximum(threads[memory.thread], 0), time=memory.time + by_ns)

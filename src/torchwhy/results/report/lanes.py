"""Draws one process on a sheet: its steps, its ledger, its code, its threads and its streams."""

from enum import IntEnum

import numpy as np

from torchwhy.analysis.account import Account
from torchwhy.analysis.causes import Cause
from torchwhy.analysis.collectives import collectives_of
from torchwhy.analysis.critical_path import critical_path
from torchwhy.analysis.dependencies import find_dependencies
from torchwhy.analysis.places import Places
from torchwhy.analysis.stacking import stack
from torchwhy.analysis.steps import Status
from torchwhy.analysis.stretches import stretches_of
from torchwhy.knowledge.glossary import TERMS
from torchwhy.results.report import describe
from torchwhy.results.report.excerpt import Excerpt
from torchwhy.results.report.sheet import Meaning, Sheet
from torchwhy.trace import nesting
from torchwhy.trace.arrays import NONE, Ints, Mask, distinct, groups, mask_of, run_starts, sum_by, take
from torchwhy.trace.columns import Spans
from torchwhy.trace.events import Events
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.kinds import Kind, Role, Work

MAX_SOURCE_SPANS = 60_000
MAX_FRAMES = 15_000
MAX_STRETCHES = 200_000
OUTLINE_RUNS = 1_500

_KIND_LOOKS = {Kind.LABEL: "label", Kind.OPERATOR: "operator", Kind.CALL: "call", Kind.TOOL: "tool"}
_WORK_LOOKS = {Work.COLLECTIVE: "collective", Work.TRANSFER: "copy"}


class _Place(IntEnum):
    """From the top of the page."""

    SUMMARY = 0
    MAIN_THREADS = 1
    DEVICE = 2
    OTHER_THREADS = 3


class _Drawn:
    """Spans that are on the sheet, with the number of each one's slice."""

    def __init__(self, spans: Spans, slices: Ints) -> None:
        self.spans, self.slices = spans, slices

    def around(self, events: Events, rows: Ints) -> Ints:
        """The innermost slice around each host event: on its thread, or else on the thread that it acts for."""
        thread, time = events.host.thread[rows], events.host.start[rows]
        found = self.spans.enclosing(thread, time)
        helped = np.flatnonzero((found == NONE) & (events.crew[thread] != thread))
        found[helped] = self.spans.enclosing(events.crew[thread[helped]], time[helped])
        return take(self.slices, found)


class Lanes:
    """`host_slices` and `work_slices` give the slice of each host event and piece of work, or NONE."""

    def __init__(self, sheet: Sheet, events: Events, account: Account, excerpt: Excerpt) -> None:
        self.sheet, self.events, self.account, self.excerpt = sheet, events, account, excerpt
        self.host_slices, self.work_slices = np.full(len(events.host), NONE), np.full(len(events.device), NONE)
        self._path_on_host, self._path_work = Intervals.none(), np.zeros(len(events.device), dtype=bool)
        self._backward_threads = set(events.host.thread[events.host.having(Role.BACKWARD)].tolist())

    def draw(self, only_device: int | None) -> None:
        device, excerpt = self.events.device, self.excerpt
        self._steps()
        title, hint = f"{'CPU' if self.account.device is None else 'GPU'} time", "Their sums are the ledger."
        lane = self.sheet.lane((_Place.SUMMARY, 1), title, f"Every moment has one cause. {hint}", "ledger")
        self._ledger(lane, MAX_STRETCHES)
        self._critical_path()
        self._passes()
        launched = self.events.launch_time
        work = excerpt.keep(device.start, device.end) | (excerpt.in_full(launched, launched) & (launched != NONE))
        if only_device is not None:
            work &= device.device == only_device
        self._threads(work)
        self._streams(np.flatnonzero(work))

    def draw_as_rank(self, rank: int, share: int) -> None:
        """In brief, as one of `share` ranks: its ledger, its lines and its collectives."""
        sheet, events, most = self.sheet, self.events, MAX_STRETCHES // share
        self._ledger(sheet.lane((rank, 0), f"Rank {rank}", "The cause of each moment.", "rank"), most)
        if events.lines is not None:
            lines = events.lines.subset(self.excerpt.keep(events.lines.start, events.lines.end, most // 4))
            lane, name = (
                sheet.lane((rank, 1), "code", "The line that was running."),
                sheet.names(lines.names, lines.name),
            )
            sheet.add(lines.start, lines.end, lane=lane, name=name, look=sheet.looks(["code"]))
        calls = collectives_of(events, self.account.device)
        rows = np.flatnonzero(self.excerpt.keep(calls.start, calls.end, most // 4))
        rows = rows[np.argsort(calls.start[rows], kind="stable")]
        start, end = calls.start[rows], calls.end[rows]
        lane = sheet.lane((rank, 2), "collectives", "Each lasts from this rank's arrival to its end.", folded_levels=2)
        name, level = sheet.names([sort.kind for sort in calls.sorts], calls.sort[rows]), stack(rows * 0, start, end)
        sheet.add(start, end, lane=lane, level=level, name=name, look=sheet.looks(["collective"]))

    def code_at(self, time: int) -> int:
        """The slice of the user's code that the main thread is in, or NONE."""
        found = self._code.spans.enclosing(np.array([self.events.main_thread]), np.array([time]))
        return int(take(self._code.slices, found)[0])

    def _steps(self) -> None:
        steps, bounds, status = self.events.steps, self.account.bounds, self.account.status
        if steps.source == "window":
            return
        rows = np.flatnonzero(self.excerpt.keep(bounds.start, bounds.end, MAX_SOURCE_SPANS))
        notes = ["" if each is Status.STEADY else f" ({each.key})" for each in Status]
        names = [f"Step {number}{notes[key]}" for number, key in zip(steps.number[rows], status[rows], strict=True)]
        hint = "A step lasts until its last kernel has ended."
        lane = self.sheet.lane((_Place.SUMMARY, 0), "Steps", hint, "steps")
        name = self.sheet.names(names, np.arange(len(rows)))
        self.sheet.add(bounds.start[rows], bounds.end[rows], lane=lane, name=name, look=self.sheet.looks(["step"]))

    def _ledger(self, lane: int, most: int) -> None:
        sheet, excerpt, whole = self.sheet, self.excerpt, stretches_of(self.account.segments)
        whole = whole.only((whole.end > excerpt.start) & (whole.start < excerpt.end))
        on_device = self.account.device is not None
        names = [f"{prefix}{cause.key}" for prefix in ("idle: " * on_device, "") for cause in Cause]
        looks = sheet.looks([cause.key for cause in Cause])
        for rows, count in (
            (whole.end < excerpt.full_start, OUTLINE_RUNS),
            (excerpt.in_full(whole.start, whole.end), most),
            (whole.start > excerpt.full_end, OUTLINE_RUNS),
        ):
            part, is_summed = whole.only(rows), int(rows.sum()) > count
            part = part.summed(max(count // len(Cause), OUTLINE_RUNS)) if is_summed else part
            shown = [f"{name} (summed)" for name in names] if is_summed else names
            name = sheet.names(shown, part.cause + len(Cause) * part.busy, _cause_meaning)
            sheet.add(part.start, part.end, lane=lane, name=name, look=looks[part.cause])

    def _critical_path(self) -> None:
        events, bounds = self.events, self.account.bounds
        if self.account.device is None or self.account.unseen_device:
            return
        links = find_dependencies(events, np.flatnonzero(events.device.device == self.account.device))
        path = critical_path(links, int(bounds.start[0]), int(bounds.end[-1]))
        on_device = (path.work != NONE).astype(np.int64)
        self._path_on_host = Intervals.union(path.start[on_device == 0], path.end[on_device == 0])
        self._path_work = mask_of(path.work, len(events.device))
        firsts = run_starts(on_device)
        start, end = path.start[firsts], np.append(path.start[firsts[1:]], path.end[-1:])
        rows = self.excerpt.keep(start, end, MAX_SOURCE_SPANS)
        hint = "What the job was waiting for at each moment. Only speeding that up shortens a step."
        lane = self.sheet.lane((_Place.SUMMARY, 2), "Critical path", hint, "path")
        side, looks = on_device[firsts[rows]], self.sheet.looks(["path-host", "path-device"])
        name = self.sheet.names(["on the CPU", "on the GPU"], side)
        self.sheet.add(start[rows], end[rows], lane=lane, name=name, look=looks[side])

    def _passes(self) -> None:
        if (passes := self.events.passes) is None:
            return
        sheet, rows = self.sheet, self.excerpt.keep(passes.start, passes.end, MAX_SOURCE_SPANS)
        lane = sheet.lane((_Place.MAIN_THREADS,), "Passes", "Each pass of the model gives one token.")
        name = sheet.names(["decode", "prefill"], passes.prefill[rows].astype(np.int64))
        sheet.add(passes.start[rows], passes.end[rows], lane=lane, name=name, look=sheet.looks(["pass"]))

    def _threads(self, work: Mask) -> None:
        events, sheet, host = self.events, self.sheet, self.events.host
        exact = events.lines is not None
        look, code_hint = ("code", "The line that was running.") if exact else ("function", "Without libraries.")
        code = self._code = self._source(Places(events).code, 0, "Your code", code_hint, look, 3, MAX_SOURCE_SPANS)
        modules = self._source(events.modules, 2, "Modules", "Calls of nn.Module.", "module", 3, MAX_SOURCE_SPANS)
        python_hint = "The longest Python calls, libraries included."
        frames = events.frames if not exact else code.spans.subset(np.empty(0, np.int64))
        python = self._source(frames, 1, "Python", python_hint, "python", 0 if len(code.spans) else 1, MAX_FRAMES)

        launches = nesting.holding(host.parent, mask_of(events.device.launch[work], len(host)))
        rows = np.flatnonzero(self.excerpt.keep(host.start, host.end) | launches)
        self.host_slices[rows] = sheet.size + np.arange(len(rows))
        spans, forward = host.subset(rows), events.forward[rows]
        origin = np.where(forward == NONE, rows, forward)
        labels = rows[(host.kind[rows] == Kind.LABEL) & host.finished[rows] & (host.role[rows] != Role.STEP)]
        source = code.around(events, origin)
        own_work = sum_by(events.device.launch, events.device.duration, len(host))
        looks, role = sheet.looks([*(_KIND_LOOKS[kind] for kind in Kind), "sync"]), host.role[rows]
        sheet.add(
            spans.start,
            np.where(host.finished[rows], spans.end, np.clip(self.excerpt.end, spans.start, spans.end)),
            lane=self._lanes(spans.thread, 3, "", "Labels, operators, and the calls that they make to the GPU.", 7),
            level=nesting.depths(spans.parent),
            name=sheet.names(host.names, spans.name, describe.host_meaning),
            look=looks[np.select([role == Role.SYNC, role == Role.PROFILER], [len(Kind), Kind.TOOL], host.kind[rows])],
            parent=take(self.host_slices, host.parent[rows]),
            source=np.where(source == NONE, python.around(events, origin), source),
            module=modules.around(events, origin),
            label=_Drawn(host.subset(labels), self.host_slices[labels]).around(events, rows),
            forward=take(self.host_slices, forward),
            facts=describe.host_facts(sheet, host, rows),
            own=np.where(host.finished, host.self_time, NONE)[rows],
            device=nesting.subtree_sums(host.parent, own_work)[rows],
            critical=self._on_path(spans),
        )

    def _source(self, spans: Spans, order: int, title: str, hint: str, look: str, levels: int, most: int) -> _Drawn:
        sheet, spans = self.sheet, spans.subset(self.excerpt.keep(spans.start, spans.end, most))
        slices = sheet.add(
            spans.start,
            spans.end,
            lane=self._lanes(spans.thread, order, title, hint, levels),
            level=nesting.depths(spans.parent),
            name=sheet.names(spans.names, spans.name, describe.source_meaning),
            look=sheet.looks([look]),
            parent=np.where(spans.parent == NONE, NONE, spans.parent + sheet.size),
            critical=self._on_path(spans),
        )
        return _Drawn(spans, slices)

    def _lanes(self, thread: Ints, order: int, title: str, hint: str, levels: int) -> Ints:
        """A new lane for each thread. Without a title, it is the thread's own."""
        events, lanes = self.events, np.zeros(thread.max(initial=0) + 1, dtype=np.int64)
        for each in distinct(thread).tolist():
            is_main, is_backward = each == events.main_thread, each in self._backward_threads
            # Thread ids can be free text, which the page must not pass on.
            name = "Main thread" if is_main else "Backward thread" if is_backward else f"Thread {each + 1}"
            place = _Place.MAIN_THREADS if is_main or (is_backward and not title) else _Place.OTHER_THREADS
            shown = title if title and is_main else f"{title}, {name.lower()}" if title else name
            folded = levels if place is _Place.MAIN_THREADS else 0 if title else 3
            lanes[each] = self.sheet.lane((place, not is_main, each, order), shown, hint, folded_levels=folded)
        return lanes[thread]

    def _on_path(self, spans: Spans) -> Ints:
        """0 for a span off the critical path, 1 for one partly on it, and 2 for one wholly on it."""
        crew = mask_of(np.array([self.events.main_thread, *self._backward_threads]), len(self.events.crew))
        overlap = self._path_on_host.overlap(spans.start, spans.end) * crew[spans.thread]
        return np.where(overlap > 0, 1 + (overlap == spans.duration), 0)

    def _streams(self, rows: Ints) -> None:
        device, sheet = self.events.device, self.sheet
        lane, several = np.zeros(len(rows), dtype=np.int64), len(distinct(device.device)) > 1
        for number, own in groups(device.device[rows]):
            for stream, part in groups(device.stream[rows[own]]):
                order = _Place.DEVICE, number != self.account.device, number, -len(part)
                title = f"GPU {number}, stream {stream}" if several else f"GPU stream {stream}"
                hint = "Kernels and copies. A stream runs them in the order of their launch."
                lane[own[part]] = sheet.lane(order, title, hint, folded_levels=3)
        start, end, launch = device.start[rows], device.end[rows], device.launch[rows]
        self.work_slices[rows] = sheet.add(
            start,
            end,
            lane=lane,
            level=stack(lane, start, end),
            name=sheet.names(device.names, device.name[rows], describe.work_meaning),
            look=work_looks(sheet)[device.work[rows]],
            parent=take(self.host_slices, launch),
            facts=describe.work_facts(sheet, self.events, rows),
            queued=np.where((launch == NONE) | (device.queued[rows] < 0), NONE, (start - device.queued[rows]).clip(0)),
            critical=2 * self._path_work[rows],
        )


def work_looks(sheet: Sheet) -> Ints:
    return sheet.looks([_WORK_LOOKS.get(work, "kernel") for work in Work])


def _cause_meaning(name: str) -> Meaning:
    return Meaning(name, TERMS[name.removeprefix("idle: ").removesuffix(" (summed)")], {})

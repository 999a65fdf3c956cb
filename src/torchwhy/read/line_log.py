"""Turns the recorder's log of lines and modules into spans on a window's clock."""

from collections.abc import Sequence
from pathlib import PurePath, PurePosixPath, PureWindowsPath

import numpy as np

from torchwhy.read.batch import interner
from torchwhy.read.manifest import Log, Manifest
from torchwhy.trace.arrays import FOREVER, NONE, Ints, distinct
from torchwhy.trace.columns import Spans
from torchwhy.trace.events import Events
from torchwhy.trace.run import Site


class LineLog:
    def __init__(self, log: Log, manifest: Manifest, window: Events) -> None:
        self._log, self._window = log, window
        short = {file: short_path(file, manifest) for file in {file for file, _, _ in log.sites}}
        self.sites = [
            Site(short[file], line, manifest.sources.get(file, {}).get(line, "")) for file, line, _ in log.sites
        ]

    def lines(self) -> Spans:
        lines = self._log.lines
        names = [str(site) for site in self.sites]
        return self._spans(names, lines.site, lines.tid, lines.time_ns, [*lines.time_ns, FOREVER][1:])

    def modules(self) -> Spans:
        calls = self._log.modules
        # The child of a bare Sequential has only a number for a name.
        names = [
            f"{path} ({kind})" if path[:1].isdigit() else path or kind
            for path, kind in zip(calls.paths, calls.classes, strict=True)
        ]
        return self._spans(names, calls.path, calls.tid, calls.start_ns, calls.end_ns)

    def functions(self) -> Spans:
        """The user's functions as frames. A line of one that is already running is a return to it."""
        lines, functions = self._log.lines, [(file, function) for file, _, function in self._log.sites]
        by_line = sorted(zip(self.sites, functions, strict=True), key=lambda pair: -pair[0].line)
        titles = {function: f"{site.file}({site.line}): {function[1]}" for site, function in by_line}
        names: dict[str, int] = interner()
        codes = [*(names[titles[function]] for function in functions), NONE]
        frames: list[list[int]] = []
        running: list[list[int]] = []
        for site, tid, time in zip(lines.site, lines.tid, lines.time_ns, strict=True):
            depth = next((n + 1 for n, frame in enumerate(running) if frame[0] == codes[site]), None)
            if depth is None and site != NONE:
                running.append([codes[site], tid, time, FOREVER])
                frames.append(running[-1])
            else:
                for frame in running[depth or 0 :]:
                    frame[3] = time
                del running[depth or 0 :]
        return self._spans(list(names), *([frame[column] for frame in frames] for column in range(4)))

    def _spans(self, names: list[str], *columns: list[int]) -> Spans:
        window, (codes, tids, starts, ends) = self._window, columns
        thread_of = dict(zip(set(tids), threads_in(window, list(set(tids))).tolist(), strict=True))
        name, thread = np.array(codes, np.int64), np.array([thread_of[tid] for tid in tids], np.int64)
        start, end = (
            np.clip(np.array(times, np.int64) - window.origin_ns, 0, window.windows.end[-1]) for times in (starts, ends)
        )
        keep = (name != NONE) & (thread != NONE) & (start < end)
        return Spans.ordered(names, name[keep], thread[keep], start[keep], end[keep])


def threads_in(events: Events, ids: Sequence[object]) -> Ints:
    """The number that these events give each of these thread ids, or NONE."""
    numbers = {events.thread_ids[thread]: thread for thread in distinct(events.host.thread).tolist()}
    return np.array([numbers.get(str(own), NONE) for own in ids], dtype=np.int64)


def short_path(file: str, manifest: Manifest) -> str:
    """Relative to the script's folder, where it lies in it. The run may come from another system."""
    flavour: type[PurePath] = PureWindowsPath if "\\" in file else PurePosixPath
    path = flavour(file)
    scripts = (flavour(source) for source in manifest.sources)
    root = next((script.parent for script in scripts if script.name == manifest.program), None)
    return str(path.relative_to(root)) if root and path.is_relative_to(root) else file

"""Finds the traces in a folder, and picks the files that make up each process."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgspec

from torchwhy.errors import TorchwhyError
from torchwhy.progress import report_progress
from torchwhy.read.chunks import open_events
from torchwhy.read.header import Header, parse_header
from torchwhy.read.ranks import rank_in_name
from torchwhy.trace.kinds import Note
from torchwhy.wording import counted, listed

MAX_DEPTH = 4

_TRACE_NAME = re.compile(r"\.json(?:\.(?:gz|zst|xz|bz2|tmp))?$|\.trace(?:\.gz)?$", re.IGNORECASE)
_CYCLE_SUFFIX = re.compile(r"[\W_]*\d+(?:\.pt)?(?:\.trace)?\.json.*$")
_SKIPPED_FOLDERS = {"node_modules", "site-packages", "__pycache__"}


class Choice(msgspec.Struct):
    """The newest trace of one rank, and the files that may be its earlier cycles."""

    newest: Path
    siblings: list[Path]
    other_traces: int


class Listing(msgspec.Struct):
    ranks: dict[int | None, Choice]  # None for traces that have no rank
    newest: Path
    newest_has_rank: bool
    notes: list[Note]


def list_traces(folder: Path) -> Listing:
    files = list(_files(folder))
    headers, refused = _headers([path for path in files if _TRACE_NAME.search(path.name)])
    if not headers:
        example = f" {next(iter(refused.values()))}" if len(refused) == 1 else ""
        holds = f" ({counted(len(refused), 'JSON file')} of other kinds)" if len(refused) > 1 else ""
        advice = " Pass a trace file such as *.pt.trace.json, its folder, or a folder that `torchwhy run` made."
        raise TorchwhyError(f"{folder} holds no profiler trace{holds}.{example or advice}")
    skipped = list(refused)
    by_age = sorted(headers, key=lambda path: (path.stat().st_mtime_ns, path))
    rank_of, newest = _ranks(folder, headers), by_age[-1]
    by_rank: dict[int | None, list[Path]] = defaultdict(list)
    # Ranks of another world size are left from another job.
    world = headers[newest].world_size
    others = {
        path: None for path in by_age if world > 1 and rank_of[path] is not None and headers[path].world_size != world
    }
    for path in (path for path in by_age if path not in others):
        by_rank[rank_of[path]].append(path)
    if len(by_rank) > 1:
        homes = {path.parent for path in headers}
        strays = (path for path in files if path.parent in homes and not _TRACE_NAME.search(path.name))
        skipped += [path for path in strays if path.suffix != ".html"]
    notes = []
    if skipped:
        notes.append(Note("files-skipped", f"Skipped files that are not traces: {_names(skipped)}."))
    if others or (rank_of[newest] is not None and None in by_rank):
        names = _names([*others, *by_rank.get(None, [])])
        notes.append(Note("several-recordings", f"Left out traces of other jobs: {names}."))
    choices = {
        rank: Choice(last, [path for path in older if _series(path) == _series(last)], len(older))
        for rank, (*older, last) in sorted(by_rank.items(), key=lambda entry: entry[0] or 0)
    }
    return Listing(choices, newest, rank_of[newest] is not None, notes)


def _headers(candidates: list[Path]) -> tuple[dict[Path, Header], dict[Path, str]]:
    headers, refused = {}, {}
    # What `export` wrote is a copy of a trace beside it, and newer.
    candidates = [path for path in candidates if ".perfetto.json" not in path.name] or candidates
    for done, path in enumerate(candidates):
        report_progress("Listing traces", done / len(candidates))
        try:
            with open_events(path) as array:
                headers[path] = parse_header(array.head)
        except TorchwhyError as error:
            refused[path] = str(error)
    return headers, refused


def _ranks(folder: Path, headers: dict[Path, Header]) -> dict[Path, int | None]:
    """A trace's own word counts, unless all say that they are alone and their names do not."""
    named = {path: rank_in_name(str(path.relative_to(folder))) for path in headers}
    stated = {(header.rank, header.world_size) for header in headers.values()}
    if stated == {(0, 1)} and None not in named.values():
        return named
    return {path: named[path] if header.rank is None else header.rank for path, header in headers.items()}


def _names(paths: list[Path]) -> str:
    return listed([path.name for path in paths], 3)


def _series(path: Path) -> tuple[Path, str]:
    return path.parent, _CYCLE_SUFFIX.sub("", path.name)


def _files(folder: Path) -> Iterator[Path]:
    def unlisted(error: OSError) -> None:
        if Path(error.filename) == folder:
            raise TorchwhyError(f"Cannot read {folder}: {error.strerror}.") from error

    for root, folders, files in os.walk(folder, onerror=unlisted):
        too_deep = len(Path(root).relative_to(folder).parts) >= MAX_DEPTH
        folders[:] = [] if too_deep else [f for f in folders if f[0] != "." and f not in _SKIPPED_FOLDERS]
        for name in sorted(files):
            if name[0] != "." and os.path.isfile(path := Path(root, name)):
                yield path

"""Finds the traces in a folder, and picks the files that make up one process."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from torchwhy.errors import TorchwhyError
from torchwhy.read.chunks import open_events
from torchwhy.read.header import parse_header
from torchwhy.read.ranks import choose_rank, rank_in_name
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
    rank: int | None
    ranks: list[int]
    notes: list[Note]


def choose_traces(folder: Path, rank: int | None) -> Choice:
    found: dict[Path, int | None] = {}
    refused: list[Path] = []
    candidates = list(_candidates(folder))
    # What `export` wrote is a copy of a trace beside it, and newer.
    for path in [path for path in candidates if ".perfetto.json" not in path.name] or candidates:
        try:
            with open_events(path) as array:
                stated = parse_header(array.head).rank
        except TorchwhyError:
            refused.append(path)
        else:
            found[path] = stated if stated is not None else rank_in_name(str(path.relative_to(folder)))
    if not found:
        holds = f" ({counted(len(refused), 'JSON file')} of other kinds)" if refused else ""
        raise TorchwhyError(
            f"{folder} holds no profiler trace{holds}. Pass a trace file such as *.pt.trace.json, "
            "its folder, or a folder that `torchwhy run` made."
        )
    by_age = sorted(found, key=lambda path: (path.stat().st_mtime_ns, path))
    ranks = sorted({own for own in found.values() if own is not None})
    if rank is None and found[by_age[-1]] is None:
        ranks = []  # the newest recording is of a single process
    rank = choose_rank(folder, ranks, rank)
    *older, newest = (path for path in by_age if found[path] == rank)
    siblings = [path for path in older if _series(path) == _series(newest)]
    names = listed([path.name for path in refused], 3)
    notes = [Note("files-skipped", f"Skipped files that are not traces: {names}.")] if refused else []
    return Choice(newest, siblings, len(older), rank, ranks, notes)


def _series(path: Path) -> tuple[Path, str]:
    return path.parent, _CYCLE_SUFFIX.sub("", path.name)


def _candidates(folder: Path) -> Iterator[Path]:
    for root, folders, files in os.walk(folder):
        too_deep = len(Path(root).relative_to(folder).parts) >= MAX_DEPTH
        folders[:] = [] if too_deep else [f for f in folders if f[0] != "." and f not in _SKIPPED_FOLDERS]
        for name in sorted(files):
            if name[0] != "." and _TRACE_NAME.search(name) and os.path.isfile(path := Path(root, name)):
                yield path

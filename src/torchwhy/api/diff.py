"""`diff`: what changed between two sides, each of one run or several."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from torchwhy.api.paths import as_path
from torchwhy.api.reading import Source, Steps, as_text, examine
from torchwhy.errors import TorchwhyError
from torchwhy.read.load import RUN_FILE
from torchwhy.wording import counted

if TYPE_CHECKING:
    from torchwhy.api.shown_comparison import Comparison

Sources: TypeAlias = "Source | Sequence[Source]"


def diff(
    a: Sources,
    b: Sources,
    *,
    steps: Steps = None,
    rank: int | None = None,
    device: int | None = None,
    cluster: str | None = None,
) -> "Comparison":
    """Say whether B is faster or slower than A, and why.

    A side is what `explain` takes, or several runs: a list, a folder of run folders, or a pattern such as `old-*`.
    """
    steps = as_text(steps)
    sides = [_runs_in(side) for side in (a, b)]
    examined = [
        [examine(source, steps=steps, rank=rank, device=device, cluster=cluster) for source in side] for side in sides
    ]
    from torchwhy.api.shown_comparison import Comparison
    from torchwhy.results.diff.compare import compare

    return Comparison.of(compare((_name(a), _name(b)), examined[0], examined[1]))


def _runs_in(side: Sources) -> list[Source]:
    if isinstance(side, str | os.PathLike):
        return list(_paths(as_path(side)))
    if not isinstance(side, Sequence):
        return [side]
    if not side:
        raise TorchwhyError("Each side of a comparison needs at least one recording.")
    # One run that is named twice is no more evidence than it was.
    runs = [run for each in side for run in _runs_in(each)]
    return list({os.path.realpath(run) if isinstance(run, Path) else id(run): run for run in runs}.values())


def _paths(path: Path) -> list[Path]:
    if not os.path.lexists(path):
        return [run for match in sorted(glob.glob(str(path))) for run in _paths(Path(match))] or [path]
    if os.path.isdir(path) and not os.path.exists(path / RUN_FILE):
        from torchwhy.read.manifest import is_manifest

        return [manifest.parent for manifest in sorted(path.glob(f"*/{RUN_FILE}")) if is_manifest(manifest)] or [path]
    return [path]


def _name(side: Sources) -> str:
    if isinstance(side, str | os.PathLike):
        return os.fspath(side).encode(errors="replace").decode()
    if isinstance(side, Sequence):
        return _name(side[0]) + (f" and {counted(len(side) - 1, 'other')}" if len(side) > 1 else "")
    return "a trace in memory"

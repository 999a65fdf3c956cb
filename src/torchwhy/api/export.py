"""`export`: a trace that Perfetto opens."""

import gzip
import os
from contextlib import nullcontext
from pathlib import Path

from torchwhy.api import reading
from torchwhy.api.saving import Inputs, replacing
from torchwhy.errors import TorchwhyError
from torchwhy.trace.kinds import Note


def export(
    source: reading.Source,
    path: str | os.PathLike[str] | None = None,
    *,
    steps: reading.Steps = None,
    rank: int | None = None,
    device: int | None = None,
) -> Path:
    """Write the trace repaired, with the ledger as a track, and return where. A name in .gz is compressed."""
    return export_with_notes(source, path, steps, rank, device)[0]


def export_with_notes(
    source: reading.Source,
    path: str | os.PathLike[str] | None,
    steps: reading.Steps,
    rank: int | None,
    device: int | None,
) -> tuple[Path, list[Note]]:
    if hasattr(source, "export_chrome_trace"):
        raise TorchwhyError("An export is made from a file: call export_chrome_trace(path) first, and pass that path.")
    events = reading.load(source, rank=rank).events
    from torchwhy.analysis.scope import Scope
    from torchwhy.render.chrome_trace import chrome_trace
    from torchwhy.results.caveats import rank_notes
    from torchwhy.results.export.rewrite import Rewriter

    if not events.has_timings:
        raise TorchwhyError(
            "This input holds memory but no timeline, so there is nothing to export. Try `torchwhy report`."
        )
    if not events.files or not all(file.is_file() for file in events.files):
        raise TorchwhyError("An export reads its trace more than once, so it needs a trace file that is on disk.")
    target = Inputs(source, events.files).output(path, "export")
    rewriter = Rewriter(events, Scope(reading.as_text(steps), device))
    with (
        replacing(target) as file,
        gzip.GzipFile("", "wb", 3, file) if target.suffix == ".gz" else nullcontext(file) as out,
    ):
        out.writelines(chrome_trace(rewriter))
    return target, [*events.health, *rank_notes(events)]

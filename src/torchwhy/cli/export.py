from typing import Annotated

import typer

from torchwhy.cli import options, output


def export(
    path: options.TracePath,
    file: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="By default NAME.perfetto.json in the current folder; .gz compresses.",
        ),
    ] = None,
    steps: options.Steps = None,
    rank: options.Rank = None,
    device: options.Device = None,
) -> None:
    """Write a repaired Chrome trace for Perfetto, with the ledger as a track."""
    from torchwhy.api.export import export_with_notes
    from torchwhy.cli.writing import announce

    written, notes = export_with_notes(path, file, steps, rank, device)
    for note in notes:
        output.tell(note.message)
    announce(written, "Open it in Perfetto, at ui.perfetto.dev.")

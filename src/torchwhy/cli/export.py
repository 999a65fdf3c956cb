from typing import Any

import click

from torchwhy.cli import options, output


@click.command(epilog=options.PATH_HELP)
@options.path
@options.file("By default NAME.perfetto.json in the current folder; .gz compresses.")
@options.scope
def export(path: str, file: str | None, **wanted: Any) -> None:
    """Write a repaired Chrome trace for Perfetto, with the ledger as a track."""
    from torchwhy.api.export import export_with_notes

    written, notes = export_with_notes(path, file, **wanted)
    for note in notes:
        output.tell(note.message)
    output.announce(written, "Open it in Perfetto, at ui.perfetto.dev.")

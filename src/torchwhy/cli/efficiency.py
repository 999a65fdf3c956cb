from typing import Any

import click

import torchwhy
from torchwhy.cli import options, output


@click.command(epilog=options.PATH_HELP)
@options.path
@options.form("csv", "json")
@options.limit
@options.peaks
@options.scope
def efficiency(path: str, form: str, limit: int | None, **wanted: Any) -> None:
    """Show how close each operator comes to the device's peak, and which peak limits it."""
    result = torchwhy.efficiency(path, **wanted)
    from torchwhy.render.efficiency_text import efficiency_text

    output.show_table(result, form, limit, lambda: efficiency_text(result, output.style(), limit))

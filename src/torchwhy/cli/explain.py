from typing import Any

import click

import torchwhy
from torchwhy.cli import options, output


@click.command(epilog=options.PATH_HELP)
@options.path
@options.as_json
@options.form("json", "markdown", text="markdown: for a bug report.")
@options.scope
@options.expenses
@options.peaks
@options.cluster
def explain(path: str, as_json: bool, form: str, **wanted: Any) -> None:
    """Say why a recorded job is slow, at which line, and what fixing it will gain."""
    output.show_explanation(torchwhy.explain(path, **wanted), "json" if as_json else form)

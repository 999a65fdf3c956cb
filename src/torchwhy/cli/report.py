import re
from typing import Any

import click

import torchwhy
from torchwhy.cli import options, output
from torchwhy.errors import TorchwhyError


@click.command(epilog=options.PATH_HELP)
@options.path
@options.file("By default NAME.report.html in the current folder.")
@options.scope
@click.option("--align", metavar="LIST", help="Ranks to show side by side, such as 0,7. By default the telling ones.")
@options.expenses
@options.peaks
@options.cluster
def report(path: str, file: str | None, align: str | None, **wanted: Any) -> None:
    """Write one HTML file that explains a recorded job and opens offline."""
    page = torchwhy.report(path, align=None if align is None else _ranks(align), **wanted)
    output.announce(page.save(file), "Open it in a browser.")


def _ranks(text: str) -> list[int]:
    if not re.fullmatch(r"(?:\d{1,9}(?:,|$))+", text := text.replace(" ", "")):
        raise TorchwhyError(f"Cannot read the ranks {text!r}: write them like 0,7.")
    return [int(rank) for rank in text.split(",") if rank]

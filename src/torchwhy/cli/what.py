from typing import Annotated

import typer

import torchwhy
from torchwhy.cli import output


def what(
    name: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]", help="A finding, a word such as overhead, an event or a kernel."),
    ] = None,
) -> None:
    """Explain a finding, an event's name or a kernel's name in plain words."""
    from torchwhy.render.entry_text import entry_text

    output.show(entry_text(torchwhy.what(" ".join(name or [])), output.style()))

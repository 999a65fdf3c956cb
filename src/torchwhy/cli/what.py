import click

import torchwhy
from torchwhy.cli import output


def _names(context: click.Context, argument: click.Parameter, typed: str) -> list[str]:
    from torchwhy.results.lookup import known_words

    return [name for name in known_words() if name.startswith(typed) and " " not in name]


@click.command(epilog="NAME is a finding, a word such as overhead, an event or a kernel. With none, all findings.")
@click.argument("name", nargs=-1, metavar="[NAME]", shell_complete=_names)
def what(name: tuple[str, ...]) -> None:
    """Explain a finding, an event's name or a kernel's name in plain words."""
    from torchwhy.render.entry_text import entry_text

    output.show(entry_text(torchwhy.what(" ".join(name)), output.style()))

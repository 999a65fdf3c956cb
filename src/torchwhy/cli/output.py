"""Results go to standard output, and messages to standard error."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from torchwhy.cli.progress_bar import BAR
from torchwhy.errors import TorchwhyError
from torchwhy.render.style import Style
from torchwhy.wording import printable, scaled

if TYPE_CHECKING:
    from torchwhy.api.shown import Efficiency, Explanation, Table

PIPED_WIDTH = 120
_PLAIN = str.maketrans(
    {"█": "#", "µ": "u", "…": "~", **dict.fromkeys("▏▎▍▌▋▊▉", " "), **dict(zip("▁▂▃▄▅▆▇", "_.-:=+*", strict=True))}
)


def style() -> Style:
    terminal = sys.stdout.isatty()
    color = terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return Style(shutil.get_terminal_size((PIPED_WIDTH, 0)).columns, color)


def show(text: str) -> None:
    _write(sys.stdout, text)


def show_explanation(result: "Explanation", form: str = "text") -> None:
    from torchwhy.render.explanation_text import explanation_text

    if form == "text":
        show(explanation_text(result, style()))
    else:
        show(result.to_json() if form == "json" else result.to_markdown())


def show_table(table: "Table | Efficiency", form: str, limit: int | None, as_text: Callable[[], str]) -> None:
    from torchwhy.render import formats

    for note in table.health:
        tell(note.message)
    if form == "csv":
        show(formats.table_csv(table.columns, limit))
    else:
        show(formats.table_json(table, limit) if form == "json" else as_text())


def announce(written: Path, then: str) -> None:
    if written.is_file() and not written.is_relative_to("/dev"):  # standard output may be the file itself
        show(f"Wrote {printable(str(written))} ({scaled(written.stat().st_size, 'B')}). {then}")


def tell(message: str) -> None:
    _write(sys.stderr, f"torchwhy: {printable(message)}")


def _write(stream: TextIO, text: str) -> None:
    BAR.clear()
    if not stream.encoding.lower().startswith("utf"):
        text = text.translate(_PLAIN).encode(stream.encoding, "replace").decode(stream.encoding)
    try:
        stream.write(text + "\n")
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        # A closed pipe is a reader that has seen enough, as `head` does.
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            raise TorchwhyError(f"Cannot write the result: {error.strerror}.") from error

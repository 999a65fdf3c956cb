"""Results go to standard output, and messages to standard error."""

import os
import shutil
import sys
from typing import TextIO

from torchwhy.render.style import Style
from torchwhy.wording import printable

PIPED_WIDTH = 120
_PLAIN = str.maketrans({"█": "#", "µ": "u", "…": "~", **dict.fromkeys("▏▎▍▌▋▊▉", " ")})


def style() -> Style:
    terminal = sys.stdout.isatty()
    color = terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return Style(shutil.get_terminal_size((PIPED_WIDTH, 0)).columns, color)


def show(text: str) -> None:
    _write(sys.stdout, text)


def tell(message: str) -> None:
    _write(sys.stderr, f"torchwhy: {printable(message)}")


def _write(stream: TextIO, text: str) -> None:
    if not stream.encoding.lower().startswith("utf"):
        text = text.translate(_PLAIN).encode(stream.encoding, "replace").decode(stream.encoding)
    try:
        stream.write(text + "\n")
        stream.flush()
    except BrokenPipeError:
        # The reader has seen enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

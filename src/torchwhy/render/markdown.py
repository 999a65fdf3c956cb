"""Markdown in which foreign text stays text: it can make no link, tag, mention or table cell."""

import re
from collections.abc import Iterable, Sequence

from torchwhy.wording import printable

_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|(?<=\d)[.)](?!\S)")
# Trackers make links of these even where they are escaped, but never inside code.
_LINKED = re.compile(r"(?<!\S)(\S*(?:://|www\.|@\w|#\d)\S*)")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def text(words: str) -> str:
    parts = _LINKED.split(printable(words).strip())
    return "".join(
        code(part) if position % 2 else _MARKUP.sub(r"\\\g<0>", part).translate(_ENTITIES)
        for position, part in enumerate(parts)
    )


def code(words: str) -> str:
    words = printable(words).strip()
    fence = "`" * (max(map(len, re.findall("`+", words)), default=0) + 1)
    padding = " " * ("`" in words)
    return f"{fence}{padding}{words}{padding}{fence}" if words else ""


def table(head: Sequence[str], rows: Iterable[Sequence[str]], numeric: Iterable[int] = ()) -> str:
    """Cells are Markdown already. The columns in `numeric` are set flush right."""
    right = set(numeric)
    rule = ["--:" if column in right else "---" for column in range(len(head))]
    # A bar ends a cell even inside code.
    lines = ([re.sub(r"\\*\|", r"\\|", cell) for cell in row] for row in (head, rule, *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)

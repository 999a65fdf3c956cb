"""Colour and width for terminal text. Plain escape codes: text from a trace is never parsed as markup."""

import textwrap
from collections.abc import Iterable

import msgspec

from torchwhy.wording import printable

MAX_PROSE_WIDTH = 110

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "magenta": 35, "cyan": 36}
_EIGHTHS = " ▏▎▍▌▋▊▉"


class Style(msgspec.Struct, frozen=True):
    width: int = 100
    color: bool = False

    def paint(self, text: str, look: str) -> str:
        return f"\x1b[{_CODES[look]}m{text}\x1b[0m" if self.color and text.strip() else text

    @property
    def prose_width(self) -> int:
        return min(self.width, MAX_PROSE_WIDTH)

    def wrap(self, text: str, first: str = "", rest: str | None = None, look: str | None = None) -> list[str]:
        rest = " " * len(first) if rest is None else rest
        lines = textwrap.wrap(
            printable(text),
            max(self.prose_width, 30),
            initial_indent=first,
            subsequent_indent=rest,
            break_long_words=False,
            break_on_hyphens=False,
        )
        return [self.paint(line, look) for line in lines] if look else lines

    def list_of(self, items: list[str], first: str) -> list[str]:
        """Wrapped so that a line never ends inside an item."""
        lines = self.wrap(", ".join(item.replace(" ", "\xa0") for item in items), first)
        return [line.replace("\xa0", " ") for line in lines]


def bar(share: float, width: int) -> str:
    whole, eighths = divmod(round(share * width * 8), 8)
    return ("█" * whole + _EIGHTHS[eighths].strip()).ljust(width)


def fit(text: str, width: int) -> str:
    text = printable(text)
    return (text if len(text) <= width else text[: width - 1] + "…").ljust(width)


def paragraphs(sections: Iterable[list[str]]) -> str:
    return "\n\n".join("\n".join(line.rstrip() for line in section) for section in sections if section)

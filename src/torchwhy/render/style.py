"""Colour and width for terminal text. Plain escape codes: text from a trace is never parsed as markup."""

import textwrap

import msgspec

from torchwhy.wording import printable

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "magenta": 35, "cyan": 36}
_EIGHTHS = " ▏▎▍▌▋▊▉"


class Style(msgspec.Struct, frozen=True):
    width: int = 100
    color: bool = False

    def paint(self, text: str, look: str) -> str:
        return f"\x1b[{_CODES[look]}m{text}\x1b[0m" if self.color and text.strip() else text

    def wrap(self, text: str, first: str = "", rest: str | None = None) -> list[str]:
        rest = " " * len(first) if rest is None else rest
        return textwrap.wrap(
            printable(text),
            max(min(self.width, 110), 30),
            initial_indent=first,
            subsequent_indent=rest,
            break_long_words=False,
            break_on_hyphens=False,
        )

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

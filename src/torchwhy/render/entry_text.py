"""An entry of `what` for the terminal, and the catalogue of findings for the docs."""

from collections.abc import Iterable

from torchwhy.render.style import Style
from torchwhy.results.lookup import Entry


def entry_text(entry: Entry, style: Style) -> str:
    lines = [*style.wrap(entry.name, look="bold"), *style.wrap(entry.summary), ""]
    width = max(map(len, entry.details), default=0) + 2
    for title, text in entry.details.items():
        lines += style.wrap(text, f"  {title:<{width}}")
    return "\n".join(lines).rstrip()


def entries_markdown(entries: Iterable[Entry]) -> str:
    return "\n".join(
        f"## `{entry.name}`\n\n{entry.summary}\n\n"
        + "".join(f"- **{title}.** {text}\n" for title, text in entry.details.items())
        for entry in entries
    )

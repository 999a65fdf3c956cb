"""`what`."""

import msgspec

from torchwhy.render.entry_text import entry_text
from torchwhy.render.style import Style
from torchwhy.results import lookup


class Entry(lookup.Entry, frozen=True):
    def __repr__(self) -> str:
        return entry_text(self, Style())


def what(name: str | None = None) -> Entry:
    """Explain a finding, a word of the ledger, an event or a kernel. With no name, list the findings."""
    return Entry(**msgspec.structs.asdict(lookup.look_up(name) if name else lookup.index()))

"""An input that holds several ranks, as one way to read each."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec

from torchwhy.trace.kinds import Note

if TYPE_CHECKING:
    from torchwhy.trace.events import Events


class RankReaders(msgspec.Struct, frozen=True):
    """The readers can be sent to other processes and machines, unless they share one file that is already decoded."""

    readers: dict[int, Callable[[], "Events"]]  # in the order of their ranks
    largest_bytes: int  # of one rank's text, roughly
    notes: list[Note] = []
    merged: bool = False

    def read(self, rank: int) -> "Events":
        events = self.readers[rank]()
        events.ranks = list(self.readers)
        return events

"""What a rule is, and what it returns."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Literal

import msgspec

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.heap import Heap, Origin
from torchwhy.analysis.places import Spots
from torchwhy.analysis.replay import Change

if TYPE_CHECKING:
    from torchwhy.rules.job import Job

Confidence = Literal["high", "medium", "low"]


class Sighting(msgspec.Struct, frozen=True, kw_only=True):
    """One fault in one job. The engine replays `change` to price it."""

    evidence: str
    fix: str
    at: Spots | None
    change: Change | None = None  # None where no honest estimate exists
    assumption: str = ""  # what the gain rests on, or why there is none
    stake_ms: float = 0  # the time that is affected; it ranks a finding that has no estimate
    confidence: Confidence = "medium"
    cause: Cause | None = None  # where it is not the rule's own
    title: str | None = None  # where the job allows a more exact one
    always: bool = False  # worth saying even when the time at stake is small


class MemorySighting(msgspec.Struct, frozen=True, kw_only=True):
    bytes: int
    per_step: bool = False
    evidence: str
    fix: str
    origin: Origin
    confidence: Confidence = "medium"


class Described(msgspec.Struct, frozen=True, kw_only=True):
    """The words that `what` and the catalogue print."""

    name: str
    title: str
    seen: str
    why: str
    fix: str
    ignore: str


class MemoryRule(Described, frozen=True, kw_only=True):
    detect: Callable[[Heap], Iterable[MemorySighting]]


class Rule(Described, frozen=True, kw_only=True):
    cause: Cause
    # Above 0 for a fix that would also hide or cheapen other faults. Those are priced first, and it gets the rest.
    remoteness: int = 0
    takes_rest: bool = False  # its stake is what the other findings of its cause leave
    claims: bool = True  # False for a fix that leaves other faults in the same work, only smaller
    detect: Callable[["Job"], Iterable[Sighting]]

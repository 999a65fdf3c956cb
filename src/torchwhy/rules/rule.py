"""What a rule is, and what it returns."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Literal

import msgspec

from torchwhy.analysis.causes import Cause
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
    always: bool = False  # worth saying even when the time at stake is small


class Rule(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    title: str
    cause: Cause
    seen: str
    why: str
    fix: str
    ignore: str
    # Above 0 for a fix that would also hide or cheapen other faults. Those are priced first, and it gets the rest.
    remoteness: int = 0
    detect: Callable[["Job"], Iterable[Sighting]]

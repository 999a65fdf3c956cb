"""Which rank to read, and what a name says about it."""

import re
from pathlib import Path

from torchwhy.errors import TorchwhyError
from torchwhy.wording import listed

_RANK = re.compile(r"rank[\W_]{0,3}(\d{1,9})", re.IGNORECASE)


def rank_in_name(name: str) -> int | None:
    found = _RANK.search(name)
    return int(found[1]) if found else None


def choose_rank(path: Path, ranks: list[int], wanted: int | None) -> int | None:
    """The wanted rank, or else the lowest. A process that states no rank answers to 0."""
    if wanted is None or (not ranks and wanted == 0):
        return min(ranks, default=None)
    if wanted not in ranks:
        has = f"it has {listed(ranks)}" if ranks else "it holds a single process"
        raise TorchwhyError(f"{path} has no rank {wanted}: {has}.")
    return wanted

"""The rows of `table --by memory`: what is alive at the peak."""

from typing import Any

from torchwhy.analysis.heap import heap_of
from torchwhy.analysis.scope import Scope
from torchwhy.analysis.uses import older_uses
from torchwhy.errors import TorchwhyError
from torchwhy.results.memory import holders_of
from torchwhy.results.places import line_name
from torchwhy.trace.events import Events
from torchwhy.trace.memory import Use
from torchwhy.wording import NO_LINE

OLDER = "(allocated before the recording)"
COLUMNS = ("name", "module", "operator", "use", "blocks", "bytes", "share")


def memory_columns(events: Events, scope: Scope, contains: str | None) -> dict[str, list[Any]]:
    if (heap := heap_of(events, scope)) is None:
        raise TorchwhyError("This trace has no memory events. Record with profile_memory=True, or with `torchwhy run`.")
    if not heap.has_blocks:
        raise TorchwhyError("This trace is too old to say which block each free ends. Record it with a newer torch.")
    rows: list[tuple[Any, ...]] = [
        (
            line_name(each.where) if each.where else NO_LINE,
            each.module,
            each.operator,
            each.use,
            each.blocks,
            each.bytes,
        )
        for each in holders_of(heap)
    ]
    known = bool(heap.events.censuses)
    older = zip(Use, older_uses(heap).tolist(), strict=True)
    rows += [(OLDER, None, None, use.key if known else None, None, held) for use, held in older if held]
    wanted = (contains or "").casefold()
    rows = [
        (*row, row[-1] / max(heap.peak_bytes, 1))
        for row in sorted(rows, key=lambda row: -row[-1])
        if any(wanted in text.casefold() for text in row[:4] if text)
    ]
    return {name: [row[position] for row in rows] for position, name in enumerate(COLUMNS)}

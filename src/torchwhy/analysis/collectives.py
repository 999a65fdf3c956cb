"""One rank's collectives: what each is, in which process group, how large, and when it ran."""

import math
import re

import msgspec
import numpy as np

from torchwhy.analysis.arithmetic import ITEM_BYTES
from torchwhy.analysis.steps import step_of
from torchwhy.trace import nesting
from torchwhy.trace.arrays import NONE, Ints, Mask, groups, take
from torchwhy.trace.columns import rows_of
from torchwhy.trace.events import Events
from torchwhy.trace.kinds import Role, Work
from torchwhy.trace.shapes import decode_list, decode_or

# The first match names the kind. Those up to `collective` end on all ranks together, when the last has arrived.
_KINDS = {
    "all_reduce": "allreduce|crossdevicereduce",
    "all_gather": "allgather",
    "reduce_scatter": "reducescatter",
    "all_to_all": "alltoall|dispatch|combine",
    "barrier": "barrier",
    "collective": "$^",
    "broadcast": "broadcast",
    "send_recv": "send|recv",
    "reduce": "reduce",
    "gather": "gather",
    "scatter": "scatter",
}
_TOGETHER = list(_KINDS)[: list(_KINDS).index("collective") + 1]
_ITEM_BYTES = ITEM_BYTES | {"Double": 8, "Long": 8, "Float": 4, "Int": 4, "BFloat16": 2, "Half": 2, "Short": 2}
_ITEM_BYTES |= dict.fromkeys(["Byte", "Char", "Bool", "Float8_e4m3fn", "Float8_e5m2", "unsigned char"], 1)
ON_THREADS = "threads"  # the group of all that gloo runs, since it names none


class _Message(msgspec.Struct, array_like=True):
    name: str = ""
    group: str | int | None = None
    members: str | list[int] | None = None
    group_size: int | None = None
    sent: int | None = None
    received: int | None = None
    dtype: str | None = None


class Sort(msgspec.Struct, frozen=True):
    """What several calls have in common. `group` is the same text on every rank that takes part."""

    kind: str
    group: str
    group_size: int | None
    bytes: int | None  # of the whole tensor: the larger of input and output

    @property
    def ends_together(self) -> bool:
        return self.kind in _TOGETHER

    def bus_bytes(self, ranks: int) -> float | None:
        """What each link must carry, by the convention of nccl-tests."""
        ranks = self.group_size or ranks
        if not self.bytes or ranks < 2 or self.kind in ("collective", "barrier"):
            return None
        share = (ranks - 1) / ranks if self.ends_together else 1
        return self.bytes * share * (2 if self.kind == "all_reduce" else 1)


class Collectives(msgspec.Struct, frozen=True):
    """In the order of their calls."""

    sorts: list[Sort]
    sort: Ints
    step: Ints  # a position among the steps, or NONE
    start: Ints
    end: Ints
    rows: Ints  # of the device's table, or of the host's where they run on its threads

    def __len__(self) -> int:
        return len(self.start)

    def only(self, rows: Ints | Mask) -> "Collectives":
        return rows_of(self, rows)


def collectives_of(events: Events, device: int | None) -> Collectives:
    """Those of a device, or without one those that gloo's threads run."""
    found = _on_threads(events) if device is None else _on_device(events, device)
    if events.detail is None or not len(found) or all(sort.bytes for sort in found.sorts):
        return found
    return _with_sizes_of(found, collectives_of(events.detail, device))


def _on_threads(events: Events) -> Collectives:
    host = events.host
    rows = np.flatnonzero(host.on_collective_threads & host.finished)
    rows = rows[np.argsort(host.start[rows], kind="stable")]
    sorts, sort = _sorts(events, host.name[rows], rows, rows * 0, np.full(len(rows), NONE))
    return Collectives(sorts, sort, step_of(events.steps, host.start[rows]), host.start[rows], host.end[rows], rows)


def _on_device(events: Events, number: int) -> Collectives:
    host, device = events.host, events.device
    rows = np.flatnonzero((device.work == Work.COLLECTIVE) & (device.device == number))
    called = np.where(device.launch[rows] == NONE, device.start[rows], events.launch_time[rows])
    rows, called = rows[np.argsort(called, kind="stable")], np.sort(called)
    label = message = rows[:0]
    if len(rows):
        labels = host.having(Role.COLLECTIVE) & host.named(re.compile(r"\w+:\w").match)
        label = nesting.nearest_to(host.parent, labels, device.launch[rows])
        described = nesting.nearest_to(host.parent, np.asarray(host.message > 0), device.launch[rows])
        message = np.where(device.message[rows] > 0, device.message[rows], take(host.message, described, 0))
    # Where no group is named, a stream stands for one. Their numbers differ from rank to rank, but not their order.
    stream = np.searchsorted(sorted(set(device.stream[rows].tolist())), device.stream[rows])
    sorts, sort = _sorts(events, device.name[rows], label, message, stream)
    # What was launched before the recording belongs to no step, unless no launch is on record at all.
    step = np.where((device.launch[rows] == NONE) & host.is_call.any(), NONE, step_of(events.steps, called))
    return Collectives(sorts, sort, step, device.start[rows], device.end[rows], rows)


def _sorts(events: Events, name: Ints, label: Ints, message: Ints, stream: Ints) -> tuple[list[Sort], Ints]:
    host, numbers, known = events.host, dict[Sort, int](), dict[tuple[int, ...], int]()
    columns = name, take(host.name, label), take(host.dims, label, 0), take(host.dtypes, label, 0), message, stream
    keys = list(zip(*(column.tolist() for column in columns), strict=True))
    for key in dict.fromkeys(keys):
        own, titled, dims, dtypes, said, lane = key
        names = "" if titled == NONE else host.names[titled], host.names[own]
        sort = _sort(
            names, decode_or(_Message(), host.texts[said]), _tensor_bytes(host.texts[dims], host.texts[dtypes]), lane
        )
        known[key] = numbers.setdefault(sort, len(numbers))
    return list(numbers), np.array([known[key] for key in keys], dtype=np.int64)


def _sort(names: tuple[str, str], message: _Message, input_bytes: int | None, stream: int) -> Sort:
    letters = [re.sub("[^a-z]", "", name.partition("(")[0].lower() or name.lower()) for name in (message.name, *names)]
    letters.append(re.sub("[^a-z]", "", names[1].lower()))
    kinds = (kind for text in letters if text for kind, pattern in _KINDS.items() if re.search(pattern, text))
    kind = next(kinds, "collective")
    is_custom = not names[0] and not re.search("[nrhx]ccl|mscc", names[1])
    group = ON_THREADS if stream == NONE else "custom" if is_custom else f"stream {stream}"
    if message.group is not None or message.members is not None:
        group = f"{message.group} {message.members}"
    item = _ITEM_BYTES.get(message.dtype or "")
    size = item and max(message.sent or 0, message.received or 0) * item
    # Of a gather, the shapes show only this rank's part.
    size = size or (None if kind == "all_gather" else input_bytes)
    return Sort(kind, group, message.group_size, size if size and 0 < size < 2**50 else None)


def _tensor_bytes(dims: bytes, dtypes: bytes) -> int | None:
    try:
        inputs = zip(decode_list(dims), decode_list(dtypes), strict=True)
        return sum(math.prod(map(int, shape[:8])) * _ITEM_BYTES[dtype] for shape, dtype in inputs) or None
    except (TypeError, ValueError, KeyError):
        return None


def _with_sizes_of(light: Collectives, detail: Collectives) -> Collectives:
    """A run has shapes only in its detail window. Steps with the same calls as its last have the same sizes."""
    example = detail.sort[detail.step == detail.step.max(initial=0)]
    kinds = [detail.sorts[code].kind for code in example.tolist()]
    sort = light.sort.copy()
    for _, rows in groups(light.step):
        if [light.sorts[code].kind for code in sort[rows].tolist()] == kinds:
            sort[rows] = example + len(light.sorts)
    return msgspec.structs.replace(light, sorts=[*light.sorts, *detail.sorts], sort=sort)

"""Turns a CUDA allocator snapshot into memory events.

Its segments show the moment of the dump, and its history may have lost its start. So the blocks that are older
than the history are those that it frees without allocating, and those alive at the dump that it never mentions.
"""

import re
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from torchwhy.errors import TorchwhyError
from torchwhy.read.batch import interner
from torchwhy.read.lookalikes import EXPORT_HINT
from torchwhy.read.snapshot_file import read_plain_data
from torchwhy.trace.arrays import NONE, distinct
from torchwhy.trace.columns import MemoryEvents, Steps
from torchwhy.trace.kinds import Role
from torchwhy.trace.memory import Failure, Stacks
from torchwhy.trace.names import framework_role, is_library_file
from torchwhy.trace.run import Site
from torchwhy.trace.steps import between

BEFORE_HISTORY = -1  # the time of the blocks that are older
MAX_ENTRIES = 50_000_000

Size = Annotated[int, msgspec.Meta(ge=0, le=2**50)]
Time = Annotated[int, msgspec.Meta(ge=0, le=2**52)]
Address = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]

_GROWS = {"segment_alloc": 1, "segment_map": 1, "segment_free": -1, "segment_unmap": -1}
_NODE = re.compile(r"torch::autograd::(?:generated::)?(\w+Backward\d*|AccumulateGrad)::apply")
_OPERATOR = re.compile(r"at::_ops::(\w+)::call")
_OVERLOAD = re.compile(r"_(?:Tensor|Scalar|int|dim|dtype|device|memory_format|low|start)\w*$")


class _Frame(msgspec.Struct):
    filename: str = ""
    line: int = 0
    name: str = ""


class _Block(msgspec.Struct):
    size: Size
    state: str
    address: Address | None = None
    requested_size: Size | None = None
    frames: Any = None


class _Segment(msgspec.Struct):
    address: Address
    total_size: Size
    blocks: list[_Block]
    device: Annotated[int, msgspec.Meta(ge=0, le=4096)] = 0
    is_expandable: bool = False


class _Entry(msgspec.Struct):
    action: str
    size: Size = 0
    addr: Address = 0
    time_us: Time = 0
    device_free: Size | None = None
    frames: Any = None


class _Annotation(msgspec.Struct):
    name: str = ""
    stage: str = ""
    time_us: Time = 0


class Snapshot(msgspec.Struct, frozen=True):
    memory: MemoryEvents
    stacks: Stacks
    failure: Failure | None
    steps: Steps | None


def read_snapshot(path: Path) -> Snapshot:
    data = read_plain_data(path)
    data = {"segments": data} if isinstance(data, list) and data else data  # as torch.cuda.memory_snapshot() gives
    if not isinstance(data, dict) or "segments" not in data:
        raise TorchwhyError(f"{path} is a Python pickle, but not a CUDA memory snapshot. {EXPORT_HINT}")
    try:
        _refuse_repeats(path, data)
        segments = msgspec.convert(data["segments"], list[_Segment])
        histories = msgspec.convert(data.get("device_traces", []), list[list[_Entry]])
        labels = msgspec.convert(data.get("external_annotations", []), list[_Annotation])
        replay = _Replay()
        for device in sorted({each.device for each in segments} | {n for n, each in enumerate(histories) if each}):
            history = histories[device] if device < len(histories) else []
            replay.add(device, [each for each in segments if each.device == device], history)
    except (msgspec.ValidationError, TypeError, AttributeError) as error:
        raise TorchwhyError(f"{path} is a memory snapshot with fields that cannot be read. Dump it again.") from error
    if not replay.rows:
        raise TorchwhyError(f"{path} is a memory snapshot with nothing in it. Dump it while the job holds GPU memory.")
    return replay.finish(labels)


def _refuse_repeats(path: Path, data: dict[str, Any]) -> None:
    """A small pickle can name one list a million times, and so stand for more than any file could hold."""
    lists = [*data.get("device_traces", []), *(segment.get("blocks", ()) for segment in data["segments"])]
    filled = [each for each in lists if each]
    if len(set(map(id, filled))) < len(filled) or sum(map(len, filled)) > MAX_ENTRIES:
        raise TorchwhyError(f"{path} repeats itself or has over {MAX_ENTRIES:,} entries, which is past the limit.")


class _Replay:
    def __init__(self) -> None:
        self.rows: list[tuple[int, ...]] = []  # time, size, address, reserved, device, site, operator, retried
        self._failure: Failure | None = None
        self._stranded: dict[int, tuple[int, int]] = {}
        self._sites: dict[Site, int] = interner()
        self._operators: dict[str, int] = interner()
        self._origins: dict[int, tuple[int, int]] = {}
        self._frames: dict[int, Site | str | None] = {}

    def add(self, device: int, segments: list[_Segment], history: list[_Entry]) -> None:
        reserved = sum(segment.total_size for segment in segments)
        reserved -= sum(_GROWS.get(entry.action, 0) * entry.size for entry in history)
        # With a history, the peak shows whether the pieces did any harm.
        if not history and (split := [found for found in map(_stranded, segments) if found]):
            self._stranded[device] = sum(free for free, _ in split), max(split)[1]
        older = _older_blocks(segments, history)
        self.rows += [
            (BEFORE_HISTORY, size, address, reserved, device, *self._origin(frames), 0)
            for address, (size, frames) in older.items()
        ]
        allocated, time = sum(size for size, _ in older.values()), 0
        released: tuple[int, int] | None = None  # the origin of the call that last gave segments back
        for entry in history:
            time = max(time, entry.time_us * 1000)
            reserved += _GROWS.get(entry.action, 0) * entry.size
            if entry.action == "alloc":
                origin = self._origin(entry.frames)
                retried = released == origin and origin != (NONE, NONE)
                self.rows.append((time, entry.size, entry.addr, reserved, device, *origin, retried))
                allocated, released = allocated + entry.size, None
            elif entry.action in ("free_completed", "free"):
                self.rows.append((time, -entry.size, entry.addr, reserved, device, NONE, NONE, 0))
                allocated -= entry.size
            elif _GROWS.get(entry.action) == -1:
                released = self._origin(entry.frames)
            elif entry.action == "oom":
                site = self._origin(entry.frames)[0]
                where = None if site == NONE else list(self._sites)[site]
                self._failure = Failure(device, entry.size, entry.device_free, allocated, reserved, where)

    def finish(self, labels: list[_Annotation]) -> Snapshot:
        columns = np.array(self.rows, dtype=np.int64).T
        time, size, address, reserved, device, site, operator, retried = columns[:, np.argsort(columns[0], stable=True)]
        known = time != BEFORE_HISTORY
        origin = int(time[known].min(initial=2**62))
        time[known] -= origin
        allocated = np.empty_like(size)
        for number in set(device.tolist()):
            allocated[device == number] = np.cumsum(size[device == number])
        memory = MemoryEvents(time * 0, time, size, address, allocated, reserved, device)
        stacks = Stacks(
            list(self._sites), list(self._operators), site, operator, np.flatnonzero(retried), self._stranded
        )
        return Snapshot(memory, stacks, self._failure, _steps(labels, origin))

    def _origin(self, frames: Any) -> tuple[int, int]:
        """The innermost line of the user's code, and the outermost operator below Python."""
        if not frames:
            return NONE, NONE
        if id(frames) not in self._origins:
            meanings = [self._meaning(frame) for frame in frames]
            site = next((each for each in meanings if isinstance(each, Site)), None)
            below = meanings[: meanings.index(site)] if site else meanings
            native = [each for each in below if isinstance(each, str) and not each.endswith("()")]
            called = [each for each in below if isinstance(each, str) and each.endswith("()")]
            operator = native[-1] if native else called[-1] if called else None
            self._origins[id(frames)] = (
                self._sites[site] if site else NONE,
                self._operators[operator] if operator else NONE,
            )
        return self._origins[id(frames)]

    def _meaning(self, raw: Any) -> Site | str | None:
        # torch shares one dict among all the stacks that hold a frame.
        if id(raw) not in self._frames:
            self._frames[id(raw)] = _meaning(msgspec.convert(raw, _Frame))
        return self._frames[id(raw)]


def _meaning(frame: _Frame) -> Site | str | None:
    """A line of the user's, an operator, or a library's Python function with brackets after its name."""
    if frame.filename.endswith(".py") or frame.filename.startswith("<ipython"):
        return f"{frame.name}()" if is_library_file(frame.filename) else Site(frame.filename, frame.line)
    if node := _NODE.match(frame.name):
        return node[1]
    operator = _OPERATOR.match(frame.name)
    return f"aten::{_OVERLOAD.sub('', operator[1])}" if operator else None


def _stranded(segment: _Segment) -> tuple[int, int] | None:
    live = [block for block in segment.blocks if block.state.startswith("active")]
    if not live or segment.is_expandable:
        return None
    return segment.total_size - sum(block.size for block in live), live[0].address or segment.address


def _steps(labels: list[_Annotation], origin_ns: int) -> Steps | None:
    """The history notes labels, and an optimizer's step is one."""
    for role in (Role.STEP, Role.OPTIMIZER):
        marks = [each for each in labels if each.stage == "END" and framework_role(each.name) is role]
        marks = marks if role is Role.STEP else [each for each in marks if each.name == marks[-1].name]
        ends = distinct(np.array([each.time_us * 1000 - origin_ns for each in marks], dtype=np.int64))
        if (ends > 0).sum() > 1:
            return between("optimizer", np.append(0, ends[ends > 0]))
    return None


def _older_blocks(segments: list[_Segment], history: list[_Entry]) -> dict[int, tuple[int, Any]]:
    older: dict[int, tuple[int, Any]] = {}
    mentioned: set[int] = set()
    for entry in history:
        if entry.action in ("alloc", "free_completed", "free"):
            if entry.action != "alloc" and entry.addr not in mentioned:
                older[entry.addr] = entry.size, None
            mentioned.add(entry.addr)
    for segment in segments:
        address = segment.address
        for block in segment.blocks:
            address = address if block.address is None else block.address
            if block.state.startswith("active") and address not in mentioned:
                older[address % 2**63] = block.requested_size or block.size, block.frames
            address += block.size
    return older

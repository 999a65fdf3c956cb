"""`run.json` and the line logs of a run folder, format 1."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from torchwhy.errors import TorchwhyError
from torchwhy.trace.kinds import Note
from torchwhy.trace.run import Count, Facts, Hardware, Request, Time, Versions
from torchwhy.trace.shapes import UNDECODABLE

FORMAT = 1

# A bare name, so that a folder from someone else cannot point at other files on this machine.
FileName = Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*$")]
Storages = list[tuple[Time, Time, Annotated[int, msgspec.Meta(ge=-1, le=4096)], str]]
_Model = TypeVar("_Model")


class Window(msgspec.Struct):
    kind: str
    trace: FileName
    start_ns: Time
    end_ns: Time
    steps: list[tuple[Time, Time]] = []
    core_wait_ns: list[Time] = []
    gc: list[tuple[Time, Time, int]] = []
    log: FileName | None = None


class Rank(msgspec.Struct):
    rank: Count
    world_size: Count = 1
    baseline_ns: list[Time] = []
    baseline_total_ns: Time | None = None
    baseline_core_wait_ns: Time = 0
    windows: list[Window] = []
    own_traces: list[FileName] = []
    facts: Facts = Facts()
    hardware: Hardware = Hardware()
    versions: Versions = Versions()
    requests: list[Request] = []
    snapshot: FileName | None = None
    notes: list[Note] = []


class Manifest(msgspec.Struct):
    format: int
    ranks: list[Rank]
    program: str = ""
    notes: list[Note] = []
    sources: dict[str, dict[int, str]] = {}


class LineChanges(msgspec.Struct):
    tid: list[int]
    time_ns: list[Time]
    site: list[int]


class ModuleCalls(msgspec.Struct):
    paths: list[str]
    classes: list[str]
    tid: list[int]
    start_ns: list[Time]
    end_ns: list[Time]
    path: list[int]


class Log(msgspec.Struct):
    sites: list[tuple[str, int, str]]
    lines: LineChanges
    modules: ModuleCalls
    tensors: list[Storages] = []
    first_tensors: tuple[Annotated[int, msgspec.Meta(ge=1)], Storages] | None = None

    def __post_init__(self) -> None:
        lines, modules = self.lines, self.modules
        sound = (
            len(lines.tid) == len(lines.time_ns) == len(lines.site)
            and len(modules.tid) == len(modules.start_ns) == len(modules.end_ns) == len(modules.path)
            and len(modules.paths) == len(modules.classes)
            and all(-1 <= site < len(self.sites) for site in lines.site)
            and all(0 <= path < len(modules.paths) for path in modules.path)
        )
        if not sound:
            raise ValueError("its columns do not agree")


class _Versioned(msgspec.Struct):
    format: int | None = None
    ranks: msgspec.Raw = msgspec.Raw()


def is_manifest(path: Path) -> bool:
    """Other tools write a run.json too. One that is broken is ours if our traces lie beside it."""
    with suppress(TorchwhyError):
        stated = read_json(path, _Versioned)
        if stated.format is not None and (stated.format > FORMAT or stated.ranks):
            return True
    return any(path.parent.glob("rank*.light*"))


def read_manifest(path: Path) -> Manifest:
    if (version := read_json(path, _Versioned).format or FORMAT) > FORMAT:
        raise TorchwhyError(
            f"{path.parent} is a run folder of format {version}, and this torchwhy reads up to format {FORMAT}. "
            "Upgrade torchwhy to open it."
        )
    return read_json(path, Manifest)


def read_json(path: Path, model: type[_Model]) -> _Model:
    try:
        return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=model)
    except OSError as error:
        raise TorchwhyError(f"Cannot read {path}: {error.strerror}.") from error
    except UNDECODABLE as error:
        raise TorchwhyError(f"{path} is damaged ({error}). Pass one of the traces beside it instead.") from error

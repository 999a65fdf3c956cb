"""The reader's front door: any path to the events of one process."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from torchwhy.errors import TorchwhyError
from torchwhy.read.decode import DecodedFile, decode_file
from torchwhy.read.lookalikes import IsPickle
from torchwhy.trace.kinds import Note
from torchwhy.wording import counted

if TYPE_CHECKING:
    from torchwhy.trace.events import Events

RUN_FILE = "run.json"

# The imports below are late because NumPy takes as long to load as 20 MB take to decode.


def load_events(path: Path, rank: int | None = None, meanwhile: Callable[[], object] = lambda: None) -> "Events":
    """`meanwhile` is for the caller's own slow imports, which run while other cores decode."""
    if (events := _load_run(path if path.name == RUN_FILE else path / RUN_FILE, rank)) is not None:
        return events
    if os.path.isdir(path):
        return _load_folder(path, rank, meanwhile)
    if not os.path.exists(path):
        raise TorchwhyError(f"{path} does not exist. Pass a trace file, or a folder that holds one.")
    try:
        return _assemble([_decode(path, meanwhile)], rank)
    except IsPickle:
        if not os.path.isfile(path):
            raise TorchwhyError(f"{path} is a pickle, which cannot be read from a pipe: pass the file.") from None
    from torchwhy.read.memory_only import load_snapshot

    return load_snapshot(path)


def _load_run(manifest: Path, rank: int | None) -> "Events | None":
    if not os.path.isfile(manifest):
        return None
    from torchwhy.read.manifest import is_manifest
    from torchwhy.read.run_folder import load_run

    return load_run(manifest, rank) if is_manifest(manifest) else None


def _decode(path: Path, meanwhile: Callable[[], object]) -> DecodedFile:
    def load_modules() -> None:
        import torchwhy.read.assemble  # noqa: F401

        meanwhile()

    return decode_file(path, load_modules)


def _assemble(files: list[DecodedFile], rank: int | None = None) -> "Events":
    from torchwhy.read.assemble import assemble

    return assemble(files, rank)


def _load_folder(folder: Path, rank: int | None, meanwhile: Callable[[], object]) -> "Events":
    from torchwhy.read.folder import choose_traces

    choice = choose_traces(folder, rank)
    if (events := _load_run(choice.newest.with_name(RUN_FILE), rank)) is not None:
        events.health.append(
            Note("several-recordings", f"This is the folder's newest run, {choice.newest.parent.name}.")
        )
        return events
    files = [_decode(choice.newest, meanwhile)]
    for sibling in choice.siblings:
        with suppress(TorchwhyError):  # it is then counted among the traces left out
            if _is_another_cycle(file := decode_file(sibling), files):
                files.append(file)
    events = _assemble(files)
    events.health += choice.notes
    if choice.ranks:
        events.rank, events.ranks = choice.rank, choice.ranks
    if left_out := choice.other_traces + 1 - len(files):
        events.health.append(
            Note(
                "several-recordings",
                f"This is the folder's newest trace, {choice.newest.relative_to(folder)}. "
                f"Left out {counted(left_out, 'trace')} of other recordings: pass a file to read that one.",
            )
        )
    return events


def _is_another_cycle(candidate: DecodedFile, cycles: list[DecodedFile]) -> bool:
    """Cycles of one schedule come from one process, and never repeat a step's number."""
    steps = candidate.step_names
    return bool(steps) and all(
        candidate.host_pids == cycle.host_pids and steps.isdisjoint(cycle.step_names or steps) for cycle in cycles
    )

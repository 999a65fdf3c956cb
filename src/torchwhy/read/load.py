"""The reader's front door: any path to the events of one process, or to the ranks of a job."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from torchwhy.errors import TorchwhyError
from torchwhy.read.decode import DecodedFile, decode_file, text_bytes
from torchwhy.read.lookalikes import IsPickle
from torchwhy.read.rank_readers import RankReaders
from torchwhy.read.ranks import choose_rank
from torchwhy.trace.kinds import Note
from torchwhy.wording import counted

if TYPE_CHECKING:
    from torchwhy.read.folder import Choice
    from torchwhy.trace.events import Events

RUN_FILE = "run.json"

# The imports below are late because NumPy takes as long to load as 20 MB take to decode.


def load_events(path: Path, rank: int | None = None, meanwhile: Callable[[], object] = lambda: None) -> "Events":
    """Of several ranks, the wanted one or else the lowest."""
    found = load_input(path, rank, meanwhile)
    return _one_rank(path, found, rank) if isinstance(found, RankReaders) else found


def load_input(path: Path, rank: int | None, meanwhile: Callable[[], object]) -> "Events | RankReaders":
    """`meanwhile` is for the caller's own slow imports, which run while other cores decode."""
    found = _find(path, rank, meanwhile)
    if isinstance(found, RankReaders) and (rank is not None or len(found.readers) == 1):
        return _one_rank(path, found, rank)
    return found


def _one_rank(path: Path, job: RankReaders, rank: int | None) -> "Events":
    events = job.read(choose_rank(path, list(job.readers), rank) or 0)
    events.health += job.notes
    return events


def _find(path: Path, rank: int | None, meanwhile: Callable[[], object]) -> "Events | RankReaders":
    if (run := _find_run(path if path.name == RUN_FILE else path / RUN_FILE)) is not None:
        return run
    if os.path.isdir(path):
        return _find_in_folder(path, rank, meanwhile)
    if not os.path.exists(path):
        raise TorchwhyError(f"{path} does not exist. Pass a trace file, or a folder that holds one.")
    try:
        return _split([_decode(path, meanwhile)], rank)
    except IsPickle:
        if not os.path.isfile(path):
            raise TorchwhyError(f"{path} is a pickle, which cannot be read from a pipe: pass the file.") from None
    from torchwhy.read.memory_only import load_snapshot

    return load_snapshot(path)


def _find_run(manifest: Path) -> RankReaders | None:
    if not os.path.isfile(manifest):
        return None
    from torchwhy.read.manifest import is_manifest
    from torchwhy.read.run_folder import ranks_of_run

    return ranks_of_run(manifest) if is_manifest(manifest) else None


def _decode(path: Path, meanwhile: Callable[[], object]) -> DecodedFile:
    def load_modules() -> None:
        import torchwhy.read.assemble  # noqa: F401

        meanwhile()

    return decode_file(path, load_modules)


def _split(files: list[DecodedFile], rank: int | None) -> "Events | RankReaders":
    from torchwhy.read.assemble import Assembly

    assembly = Assembly(files)
    if len(assembly.ranks) < 2:
        return assembly.events(rank)
    return RankReaders({rank: partial(assembly.events, rank) for rank in assembly.ranks}, 0, merged=True)


def _find_in_folder(folder: Path, rank: int | None, meanwhile: Callable[[], object]) -> "Events | RankReaders":
    from torchwhy.read.folder import list_traces

    listing = list_traces(folder)
    if (run := _find_run(listing.newest.with_name(RUN_FILE))) is not None:
        note = Note("several-recordings", f"This is the folder's newest run, {listing.newest.parent.name}.")
        return msgspec.structs.replace(run, notes=[note])
    ranked = {number: choice for number, choice in listing.ranks.items() if number is not None}
    if ranked and (listing.newest_has_rank or rank is not None) and len(listing.ranks) > 1:
        readers = {number: partial(_read_rank, _absolute(choice), number) for number, choice in ranked.items()}
        largest = max(sum(map(text_bytes, (choice.newest, *choice.siblings))) for choice in ranked.values())
        return RankReaders({**readers}, largest, listing.notes)
    number = next(iter(ranked)) if listing.newest_has_rank else None
    files, notes = _read_cycles(listing.ranks[number], meanwhile)
    found = _split(files, None if number is not None and files[0].header.rank is None else rank)
    if isinstance(found, RankReaders):
        return msgspec.structs.replace(found, notes=[*listing.notes, *notes])
    if number is not None:
        found.rank, found.ranks = choose_rank(folder, [number], rank), [number]
        if found.world_size > 1:
            alone = f"This is rank {number} of {found.world_size:,}, and the folder has no other to compare it with."
            notes.append(Note("ranks-missing", alone))
    found.health += [*listing.notes, *notes]
    return found


def _absolute(choice: "Choice") -> "Choice":
    """A cluster's workers are in another directory."""
    siblings = [path.absolute() for path in choice.siblings]
    return msgspec.structs.replace(choice, newest=choice.newest.absolute(), siblings=siblings)


def _read_rank(choice: "Choice", rank: int) -> "Events":
    from torchwhy.read.assemble import Assembly

    files, notes = _read_cycles(choice, lambda: None)
    events = Assembly(files).events()
    events.rank = rank
    events.health += notes
    return events


def _read_cycles(choice: "Choice", meanwhile: Callable[[], object]) -> tuple[list[DecodedFile], list[Note]]:
    files = [_decode(choice.newest, meanwhile)]
    for sibling in reversed(choice.siblings):
        with suppress(TorchwhyError):  # it is then counted among the traces left out
            if _is_another_cycle(file := decode_file(sibling), files):
                files.append(file)
            elif file.step_names and file.host_pids == files[0].host_pids:
                break  # The numbers start again, so this and all before it are of an earlier recording.
    if not (left_out := choice.other_traces + 1 - len(files)):
        return files, []
    message = f"This is the newest recording, up to {choice.newest.name}. "
    message += (
        f"Left out {counted(left_out, 'trace')} of other recordings, or duplicates: pass a file to read that one."
    )
    return files, [Note("several-recordings", message)]


def _is_another_cycle(candidate: DecodedFile, cycles: list[DecodedFile]) -> bool:
    """Cycles of one schedule come from one process, and never repeat a step's number."""
    steps = candidate.step_names
    return bool(steps) and all(
        candidate.host_pids == cycle.host_pids and steps.isdisjoint(cycle.step_names or steps) for cycle in cycles
    )

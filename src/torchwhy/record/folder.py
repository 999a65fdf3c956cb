"""Puts the parts that the job's processes wrote together into a run folder, format 1."""

from __future__ import annotations

import contextlib
import gzip
import json
import shutil
from collections import Counter
from pathlib import Path
from typing import Any

from .notes import note
from .part import PARTS, STATE, write_json

FORMAT = 1
State = dict[str, Any]


def read_states(folder: Path) -> list[State]:
    """The state of one process per rank, in rank order."""
    best: dict[int, State] = {}
    for path in sorted((folder / PARTS).glob(f"*/{STATE}")):
        with contextlib.suppress(OSError, ValueError):
            state = json.loads(path.read_text(encoding="utf-8")) | {"folder": path.parent}
            rank = state["rank"]["rank"]
            if rank not in best or _worth(state) > _worth(best[rank]):
                best[rank] = state
    return [best[rank] for rank in sorted(best)]


def has_steps(state: State) -> bool:
    return state["rank"]["step_source"] != "none" or bool(state["rank"]["own_traces"])


def _worth(state: State) -> tuple[bool, ...]:
    """Several processes can claim a rank: a script and what it starts, or two scripts in a row."""
    stepped, leads = has_steps(state), not state["understudy"]
    windows = bool(state["rank"]["windows"])
    return state["in_group"], leads and stepped, _is_complete(state), stepped, leads, windows


def _is_complete(state: State) -> bool:
    """An understudy that does not train may only be preparing data for the real job."""
    return state["status"] == "complete" and (not state["understudy"] or state["rank"]["step_source"] == "optimizer")


def all_complete(states: list[State]) -> bool:
    if not states or not all(map(_is_complete, states)):
        return False
    return len(states) >= max(int(state["local_ranks"]) for state in states)


def assemble(folder: Path, program: str) -> None:
    states = read_states(folder)
    sources: dict[str, dict[str, str]] = {}
    for state in states:
        for found in [state["sources"], *(window.pop("sources") for window in state["rank"]["windows"])]:
            for file, lines in found.items():
                sources.setdefault(file, {}).update(lines)
        _move_files(state, folder)
        state["rank"]["facts"]["ranks_on_cores"] = sum(_share_cores(state, other) for other in states)
        state["rank"]["notes"] = _rank_notes(state)
        shutil.rmtree(state["folder"], ignore_errors=True)
    ranks = [state["rank"] for state in states]
    expected = max((rank["world_size"] for rank in ranks), default=0)
    notes = [] if ranks else [note("no-torch")]
    if len(ranks) < expected:
        notes.append(note("missing-ranks", found=len(ranks), expected=expected))
    shutil.rmtree(folder / PARTS, ignore_errors=True)
    run = {"format": FORMAT, "program": program, "notes": notes, "sources": sources, "ranks": ranks}
    write_json(folder / "run.json", run)


def _share_cores(one: State, other: State) -> bool:
    return one["machine"] == other["machine"] and not set(one["cores"]).isdisjoint(other["cores"])


def _move_files(state: State, folder: Path) -> None:
    rank = state["rank"]

    def move(name: str, new_name: str) -> Path:
        return Path(state["folder"] / name).replace(folder / f"rank{rank['rank']}.{new_name}")

    # A process that was killed may have deleted a window's files and not yet said so.
    windows = [window for window in rank["windows"] if (state["folder"] / window["trace"]).exists()]
    rank["windows"] = sorted(windows, key=lambda window: window["kind"] != "light")
    counts: Counter[str] = Counter()
    for window in rank["windows"]:
        stem = f"{window['kind']}{counts[window['kind']]}"
        counts[window["kind"]] += 1
        window["trace"] = _compress(move(window["trace"], f"{stem}.json")).name
        if window["log"]:
            window["log"] = move(window["log"], f"{stem}.log.json").name
    rank["own_traces"] = [move(name, name).name for name in rank["own_traces"]]
    if rank["snapshot"]:
        rank["snapshot"] = move(rank["snapshot"], "snapshot.pickle").name


def _compress(path: Path) -> Path:
    packed = path.with_name(path.name + ".gz")
    try:
        with path.open("rb") as source, gzip.open(packed, "wb", compresslevel=1) as target:
            shutil.copyfileobj(source, target, 1 << 20)
    except OSError:  # No room for both.
        packed.unlink(missing_ok=True)
        return path
    path.unlink()
    return packed


def _rank_notes(state: State) -> list[dict[str, str]]:
    """The notes that still hold, and those that say what the answer rests on."""
    rank = state["rank"]
    light = [window for window in rank["windows"] if window["kind"] == "light"]
    steps = sum(len(window["steps"]) for window in light)
    outdated = ("bounded", "other-thread") if steps else ()
    notes = [each for each in rank["notes"] if each["code"] not in outdated]
    codes = {each["code"] for each in notes}
    if state["understudy"]:
        notes.append(note("child-process"))
    if state["status"] == "recording":
        notes.append(note("killed"))
    devices = {name.partition(":")[0] for name in rank["facts"].get("parameter_devices", ())}
    if untraced := devices - {"cpu", "cuda", "meta"}:
        notes.append(note("untraced-device", devices=" and ".join(sorted(untraced))))
    if not light:
        if "own-profiler" in codes:
            notes += [] if rank["own_traces"] else [note("no-own-trace")]
        elif not codes & {"nested", "recording-failed"}:
            notes.append(note("no-window"))
    elif not steps:
        rank.update(step_source="none", step_anchor=None)
        notes.append(note("no-steps"))
    else:
        if light[0]["provisional"]:
            notes.append(note("few-steps", steps=steps))
        if not rank["baseline_ns"]:
            notes.append(note("no-baseline"))
        if len(light) == len(rank["windows"]):
            notes.append(note("no-detail"))
    return notes

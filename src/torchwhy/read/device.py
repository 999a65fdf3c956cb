"""Builds the device table for every vendor, and links each piece of work to its launch."""

import re

import numpy as np

from torchwhy.read.gather import Gathered, Table, narrowed, reorder
from torchwhy.trace.arrays import FOREVER, NONE, Ints, find, groups, map_names, take
from torchwhy.trace.columns import DeviceWork, HostEvents
from torchwhy.trace.events import DeviceTotals
from torchwhy.trace.intervals import Intervals
from torchwhy.trace.kinds import Work
from torchwhy.trace.names import refine_work

_ASCEND_PROCESS = "Ascend Hardware"
_ASCEND_NOT_WORK = re.compile(r"(?:EVENT|NOTIFY|Notify)[_ ]|PROFILING_|MODEL_|PLACE_HOLDER")
_GROUPS = ["kernel", "copy", "fill", "mtia", "uncategorised"]


def gather_device(gathered: Gathered) -> Table:
    links = dict.fromkeys(["name", "external", "correlation", "size"], NONE)
    table = gathered.table(_GROUPS, **links, resources=0, message=0)
    work = np.empty(len(table["start"]), dtype=np.int8)
    for index, rows in groups(table["group"]):
        group = _GROUPS[index]
        work[rows] = map_names(gathered.names, table["name"][rows], lambda name: _work(group, name))  # noqa: B023
        if group == "uncategorised":
            on_npu = np.array([gathered.process_names.get(pid) == _ASCEND_PROCESS for pid, _ in gathered.tracks])
            work[rows[~on_npu[table["track"][rows]]]] = NONE
    table["work"] = work
    table["device"] = narrowed(_numbers([pid for pid, _ in gathered.tracks]))[table["track"]]
    order = np.argsort(table["start"], kind="stable")
    reorder(table, order[work[order] != NONE])
    return table


def device_totals(table: Table) -> DeviceTotals | None:
    start, end = table["start"], table["end"]
    busy = sum(Intervals.union(start[rows], end[rows]).total for _, rows in groups(table["device"]))
    return DeviceTotals(len(start), busy) if len(start) else None


def build_device(table: Table, gathered: Gathered) -> DeviceWork:
    return DeviceWork(
        names=gathered.names,
        stream=narrowed(_numbers([tid for _, tid in gathered.tracks]))[table["track"]],
        **{column: table[column] for column in ("name", "work", "device", "start", "end", "size", "launch", "queued")},
        **{column: table[column] for column in ("resources", "message")},
    )


def link_by_correlation(device: Table, host: Table, calls: Ints) -> Ints:
    """The launch of each piece of work, among the given rows of the host table."""
    # Older ROCm has no correlation at all. Elsewhere the external id can be false, and is never used.
    key = "correlation" if (device["correlation"] > 0).any() else "external"
    wanted = device[key] + (device["file"].astype(np.int64) << 48)
    offered = host[key][calls] + (host["file"][calls].astype(np.int64) << 48)
    return np.where(device[key] > 0, take(calls, find(offered, wanted)), NONE)


def link_by_flow(device: Table, host: HostEvents, from_operators: Table, from_driver: Table) -> tuple[Ints, Ints]:
    """Ascend records no launch calls, only arrows to each kernel. Gives its operator and when it was queued."""
    tail = _arrow_tails(device, from_operators)
    launch = take(host.enclosing(from_operators["track"], from_operators["start"]), tail)
    return launch, take(from_driver["start"], _arrow_tails(device, from_driver), -FOREVER)


def _arrow_tails(device: Table, flows: Table) -> Ints:
    tails, heads = np.flatnonzero(flows["is_start"]), np.flatnonzero(flows["is_start"] == 0)
    tail_of_head = take(tails, find(flows["correlation"][tails], flows["correlation"][heads]))
    return take(tail_of_head, find(flows["start"][heads], device["start"]))


def _work(group: str, name: str) -> int:
    if group == "mtia":
        return NONE if name.startswith("event_") else Work.TRANSFER if name == "dma_request" else Work.KERNEL
    if group == "uncategorised" and _ASCEND_NOT_WORK.match(name):
        return NONE
    if group == "copy" or name.startswith("MEMCPY"):
        return refine_work(Work.TRANSFER, name)
    return Work.FILL if group == "fill" else refine_work(Work.KERNEL, name)


def _numbers(ids: list[int | str]) -> Ints:
    """Process or thread ids as distinct numbers: 7 for "stream 7", and new ones where that would clash."""
    numbers: dict[int | str, int] = {}
    taken = {own for own in ids if isinstance(own, int)}
    for own in dict.fromkeys(ids):
        if isinstance(own, int):
            numbers[own] = own if abs(own) < 2**63 else own % 2**63
            continue
        digits = re.search(r"\d{1,9}$", own)
        number = int(digits[0]) if digits else NONE
        numbers[own] = max(taken, default=0) % 2**62 + 1 if number == NONE or number in taken else number
        taken.add(numbers[own])
    return np.array([numbers[own] for own in ids], dtype=np.int64)

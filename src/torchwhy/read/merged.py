"""Tells apart the ranks that some tools merge into one file."""

import numpy as np

from torchwhy.read.device import link_by_correlation
from torchwhy.read.gather import Gathered, Table, select
from torchwhy.read.ranks import rank_in_name
from torchwhy.trace.arrays import NONE, Ints, Mask, distinct, groups
from torchwhy.trace.kinds import Kind


def rank_of_tracks(gathered: Gathered, host: Table, device: Table) -> Ints | None:
    """The rank that each track belongs to, or None when there is only one process."""
    framework = host["kind"] == Kind.OPERATOR
    used = distinct(host["track"][framework if framework.any() else host["kind"] == Kind.CALL])
    pids = sorted({gathered.tracks[track][0] for track in used.tolist()}, key=lambda p: (len(str(p)), str(p)))
    if len(pids) < 2:
        return None
    named = {pid: rank_in_name(f"{gathered.process_names.get(pid, '')} {pid}") for pid, _ in gathered.tracks}
    if any(named[pid] is None for pid in pids):
        named = {pid: position for position, pid in enumerate(pids)}
    ranks = np.array([NONE if (rank := named.get(pid)) is None else rank for pid, _ in gathered.tracks])
    calls = np.flatnonzero((host["kind"] == Kind.CALL) & (ranks[host["track"]] != NONE))
    calls_of = {rank: calls[rows] for rank, rows in groups(ranks[host["track"][calls]])}
    for _, rows in groups(device["device"]):
        tracks = device["track"][rows]
        if ranks[tracks[0]] == NONE and calls_of:
            work = select(device, rows)
            ranks[tracks] = max(calls_of, key=lambda rank: _fit(work, host, calls_of[rank]))
    return ranks


def _fit(work: Table, host: Table, calls: Ints) -> tuple[int, int]:
    """Ranks reuse the same ids. The true one launched all of the work before it ran, and most closely."""
    launch = link_by_correlation(work, host, calls)
    lag = work["start"] - host["start"][launch]
    possible: Mask = (launch != NONE) & (lag >= 0)
    return int(possible.sum()), -int(lag[possible].min(initial=2**62))

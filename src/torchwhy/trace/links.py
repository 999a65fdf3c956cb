"""Ties the backward pass to the forward operators that it differentiates."""

from collections.abc import Callable

import numpy as np

from torchwhy.trace.arrays import NONE, Ints, find, groups, take
from torchwhy.trace.columns import HostEvents
from torchwhy.trace.kinds import Role

SAMPLED_NODES, RIVALS = 8, 8


def forward_operators(host: HostEvents) -> Ints:
    """For each backward node, its forward operator; NONE for other rows."""
    is_node = host.having(Role.BACKWARD)
    numbered = host.sequence != NONE
    nodes = np.flatnonzero(is_node & numbered)
    makers = np.flatnonzero(numbered & ~is_node & (host.forward_thread == 0))
    forward = np.full(len(host), NONE, dtype=np.int32)
    by_thread = {thread: makers[rows] for thread, rows in groups(host.thread[makers])}
    likely = _likely_threads(host, makers) if len(by_thread) > 1 else lambda _: list(by_thread)
    # Each thread numbers its nodes from 0, and autograd's thread ids are not the system's:
    # the forward thread is the one that has most of the numbers.
    for _, rows in groups(host.forward_thread[nodes]):
        tries = [_last_with_number(host, by_thread[thread], nodes[rows]) for thread in likely(nodes[rows])]
        forward[nodes[rows]] = max(tries, key=lambda found: int((found != NONE).sum()), default=NONE)
    return forward


def _likely_threads(host: HostEvents, makers: Ints) -> Callable[[Ints], list[int]]:
    """For some nodes, the threads that last used their numbers, the latest first.

    DataParallel starts new threads in every step, and those of earlier steps have the same numbers.
    """
    makers = makers[np.lexsort((host.start[makers], host.sequence[makers]))]
    sequence, start = host.sequence[makers], host.start[makers]

    def likely(nodes: Ints) -> list[int]:
        found: list[int] = []
        for node in nodes[:: -max(len(nodes) // SAMPLED_NODES, 1)].tolist():
            first, stop = (sequence.searchsorted(host.sequence[node], side) for side in ("left", "right"))
            stop = first + start[first:stop].searchsorted(host.start[node], "right")
            found += host.thread[makers[first:stop][: -RIVALS - 1 : -1]].tolist()
        return list(dict.fromkeys(found))

    return likely


def _last_with_number(host: HostEvents, candidates: Ints, nodes: Ints) -> Ints:
    # Operators that make no node repeat the next number, so the last one to carry it made the node.
    latest_first = candidates[::-1]
    found = take(latest_first, find(host.sequence[latest_first], host.sequence[nodes]))
    return np.where(take(host.start, found) <= host.start[nodes], found, NONE)

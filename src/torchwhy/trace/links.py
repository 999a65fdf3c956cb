"""Ties the backward pass to the forward operators that it differentiates."""

import numpy as np

from torchwhy.trace.arrays import NONE, Ints, find, groups, take
from torchwhy.trace.columns import HostEvents
from torchwhy.trace.kinds import Role


def forward_operators(host: HostEvents) -> Ints:
    """For each backward node, its forward operator; NONE for other rows."""
    is_node = host.having(Role.BACKWARD)
    numbered = host.sequence != NONE
    nodes = np.flatnonzero(is_node & numbered)
    makers = np.flatnonzero(numbered & ~is_node & (host.forward_thread == 0))
    forward = np.full(len(host), NONE, dtype=np.int32)
    by_thread = [makers[rows] for _, rows in groups(host.thread[makers])]
    # Each thread numbers its nodes from 0, and autograd's thread ids are not the system's:
    # the forward thread is the one that has most of the numbers.
    for _, rows in groups(host.forward_thread[nodes]):
        tries = [_last_with_number(host, candidates, nodes[rows]) for candidates in by_thread]
        forward[nodes[rows]] = max(tries, key=lambda found: int((found != NONE).sum()), default=NONE)
    return forward


def _last_with_number(host: HostEvents, candidates: Ints, nodes: Ints) -> Ints:
    # Operators that make no node repeat the next number, so the last one to carry it made the node.
    latest_first = candidates[::-1]
    found = take(latest_first, find(host.sequence[latest_first], host.sequence[nodes]))
    return np.where(take(host.start, found) <= host.start[nodes], found, NONE)

"""The ledger, cut finer: every moment of the counted steps with its operator, line and module."""

import msgspec
import numpy as np

from torchwhy.analysis.account import Account
from torchwhy.analysis.places import Places, Spots
from torchwhy.trace import nesting
from torchwhy.trace.arrays import NONE, Ints, Mask, distinct, take
from torchwhy.trace.events import Events
from torchwhy.trace.kinds import Role

COMPILED_ROLES = Role.COMPILED_REGION, Role.COMPILED_WRAPPER, Role.COMPILED_GRAPH


class Pieces(msgspec.Struct, frozen=True):
    length: Ints
    step: Ints
    cause: Ints
    work: Ints  # the device work that is running, or NONE
    event: Ints  # the innermost operator, optimizer step or layer of torch.compile, or NONE
    call: Ints  # the outermost of PyTorch's own operators around that, or NONE
    line: Ints  # a name of `Places.code`; backward work has the line of its forward operator
    module: Ints  # a name of `Events.modules`


def cut_pieces(events: Events, account: Account, places: Places) -> Pieces:
    host, segments = events.host, account.segments
    named = host.is_operator | host.having(Role.OPTIMIZER, Role.ZERO_GRAD, *COMPILED_ROLES)
    spans = (places.code, events.modules, host.subset(named))
    edges = np.concatenate([edge for each in spans for edge in (each.start, each.end)])
    around = np.searchsorted(segments.start, edges, side="right") - 1
    ends = segments.start + segments.length
    # A kernel belongs to its launch, whatever the host does while it runs.
    splits = (edges < take(ends, around, np.iinfo(np.int64).min)) & (take(segments.work, around) == NONE)
    start = distinct(np.concatenate([segments.start, edges[splits]]))
    segment = np.searchsorted(segments.start, start, side="right") - 1
    length = np.minimum(np.append(start[1:], ends[-1:]), ends[segment]) - start
    counted = account.counted[segments.step[segment]]
    start, segment, length = start[counted], segment[counted], length[counted]

    work, thread = segments.work[segment], segments.crew[segment]
    idle = work == NONE
    row = take(events.device.launch, work)
    row[idle] = _running(events, thread[idle], start[idle])
    forward = take(events.forward, row)
    origin = np.where((forward == NONE) & ~idle, row, forward)
    time = np.where((origin == NONE) & idle, start, take(host.start, origin))
    line, module = places.codes(Spots(np.where(origin == NONE, thread, take(host.thread, origin)), time, length))
    event = take(nesting.nearest(host.parent, named), row)
    call = take(nesting.nearest(host.parent, outer_calls(events)), row)
    return Pieces(length, segments.step[segment], segments.cause[segment], work, event, call, line, module)


def outer_calls(events: Events) -> Mask:
    """The operators that the job's code, its backward pass or its compiled graphs call."""
    host = events.host
    in_torch = np.array(["::" in name for name in host.names], dtype=bool)[host.name]
    return nesting.outermost(host.parent, in_torch & host.is_operator & host.having(Role.PLAIN))


def _running(events: Events, crew: Ints, time: Ints) -> Ints:
    """The innermost event of each crew, at rising times. The main thread only sleeps while autograd's threads work."""
    host = events.host
    row = host.enclosing(crew, time)
    own = np.flatnonzero(crew == events.main_thread)
    own_time = time[own]
    for thread in distinct(host.thread[host.having(Role.BACKWARD)]).tolist():
        if thread != events.main_thread:
            spans = nesting.rows_of_thread(host.thread, thread)
            first, stop = np.searchsorted(own_time, [host.start[spans.start], host.end[spans].max()])
            found = host.enclosing(np.full(stop - first, thread), own_time[first:stop])
            row[own[first:stop]] = np.where(found == NONE, row[own[first:stop]], found)
    return row

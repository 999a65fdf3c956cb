"""One rank, reduced to what the comparison of ranks needs: tens of kilobytes, however large its trace."""

import msgspec
import numpy as np

from torchwhy.analysis.account import Account
from torchwhy.analysis.causes import Cause
from torchwhy.analysis.collectives import Collectives, collectives_of
from torchwhy.analysis.places import Places, Spots
from torchwhy.trace.arrays import NONE, Floats, Ints, Mask, distinct, flag, sum_by
from torchwhy.trace.events import Events
from torchwhy.trace.run import Site

MAX_COLLECTIVES = 2000
MAX_STEPS = 500
MAX_SITES = 60


class RankSummary(msgspec.Struct, frozen=True):
    """The times of its collectives count from `origin_ns`, on a clock that only this rank is known to keep."""

    rank: int
    origin_ns: int
    numbered: bool  # its steps have the same numbers on every rank
    ledger_ms: Floats
    step_numbers: Ints
    counted: Mask
    step_ms: Floats
    communication_ms: Floats  # of each step
    collectives: Collectives
    site_ms: dict[tuple[Cause, Site], float]


def summarise(events: Events, account: Account, ledger_ms: Floats, scale: Floats) -> RankSummary:
    """`scale` turns a cause's nanoseconds in the counted steps into milliseconds per step."""
    first = max(int(np.flatnonzero(account.counted)[-1]) + 1 - MAX_STEPS, 0)
    kept = slice(first, first + MAX_STEPS)
    numbered = events.steps.source in ("marked", "recorded")
    found = collectives_of(events, account.device)
    found = found.only(flag(account.counted, found.step) & (found.step >= first) if numbered else found.step >= first)
    found = found.only(found.step < kept.stop)
    if len(found) > MAX_COLLECTIVES:  # Whole steps, or ranks would count from different calls.
        cut = found.step[-MAX_COLLECTIVES - 1]
        whole = np.flatnonzero(found.step > cut if cut < found.step[-1] else found.step == cut)
        found = found.only(whole[:MAX_COLLECTIVES])
    return RankSummary(
        rank=events.rank or 0,
        origin_ns=events.origin_ns,
        numbered=numbered,
        ledger_ms=ledger_ms,
        step_numbers=events.steps.number[kept].copy(),
        counted=account.counted[kept].copy(),
        step_ms=account.by_step[kept].sum(axis=1) / 1e6,
        communication_ms=account.by_step[kept, Cause.COMMUNICATION] / 1e6,
        collectives=msgspec.structs.replace(found, step=found.step - first, rows=np.broadcast_to(NONE, len(found))),
        site_ms=_by_site(events, account, scale) if len(found) else {},
    )


def _by_site(events: Events, account: Account, scale: Floats) -> dict[tuple[Cause, Site], float]:
    """The ledger by line. Device work counts for the line that launched it."""
    places, segments = Places(events), account.segments
    code = places.code
    if not len(code):
        return {}
    edges = distinct(np.concatenate([segments.start, segments.start + segments.length, code.start, code.end]))
    segment = np.searchsorted(segments.start, edges[:-1], side="right") - 1
    within = (segment >= 0) & (edges[:-1] < (segments.start + segments.length)[segment])
    within &= account.counted[segments.step[segment]]
    segment, start, length = segment[within], edges[:-1][within], np.diff(edges)[within]
    time = np.where(segments.work[segment] == NONE, start, segments.host_time[segment])
    site = places.innermost(code, Spots(segments.crew[segment], time, length))
    cells = np.where(site == NONE, NONE, site * len(Cause) + segments.cause[segment])
    ms = (sum_by(cells, length, len(code.names) * len(Cause)).reshape(-1, len(Cause)) * scale).ravel()
    heaviest = [divmod(cell, len(Cause)) for cell in np.argsort(-ms, kind="stable")[:MAX_SITES].tolist() if ms[cell]]
    return {
        (Cause(cause), where): float(ms[name * len(Cause) + cause])
        for name, cause in heaviest
        if (where := places.site(name))
    }

"""What the figures leave out or rest on, as health notes."""

from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.account import Account
from torchwhy.analysis.distortion import Fit
from torchwhy.analysis.evidence import has_one_launcher, may_have_used_device
from torchwhy.analysis.scope import Scope
from torchwhy.analysis.steps import Status, core_waits
from torchwhy.trace.arrays import distinct
from torchwhy.trace.events import Events
from torchwhy.trace.kinds import Note
from torchwhy.wording import counted, duration, listed, percent

BUSY_SHARE = 0.15

_WHY_LEFT_OUT = {
    Status.COLD: "still warming up",
    Status.PARTIAL: "only partly recorded",
    Status.EMPTY: "in which nothing ran",
    Status.LOST: "whose records are partly missing",
    Status.PREFILL: "in which a prompt is read",
    Status.PREEMPTED: "in which other work took the core",
}
_INFERRED = {
    "optimizer": "The trace marks no steps: each optimizer step is taken to end one.",
    "repetition": "The trace marks no steps: they are taken from a sequence of operators that repeats.",
}


def caveats(events: Events, account: Account, scope: Scope) -> Iterator[Note]:
    yield from _step_notes(events, account)
    if account.lost_launches:
        launches = counted(account.lost_launches, "launch has", "launches have")
        yield Note("kernels-lost", f"{launches} no kernel in the trace.")
    yield from rank_notes(events)
    devices = distinct(events.device.device).tolist()
    if len(devices) > 1 and scope.device is None:
        yield Note(
            "one-device",
            f"This is device {account.device}, the busiest of {listed(devices)}; --device chooses another.",
        )
    if account.device is None and not account.unseen_device and not events.run and may_have_used_device(events):
        yield Note(
            "no-device-work",
            "The machine has a GPU, but the trace has no work on it, so this is read as a CPU job. "
            "If it is not, record ProfilerActivity.CUDA too.",
        )
    if (waited := core_wait_share(events, account)) >= BUSY_SHARE:
        yield Note(
            "busy-machine",
            f"The job waited for a free core up to {percent(waited)} of the time, which counts for whatever it was "
            "doing then. Unless its own threads or workers took the cores, record again on a quiet machine.",
        )
    if not has_one_launcher(events):
        yield Note("many-launchers", "Several threads launch the work independently, so no findings were looked for.")
    if events.has_frames:
        yield Note(
            "stacks-recorded",
            "Recorded with with_stack=True, which slows Python: overhead and host are larger here than unprofiled.",
        )


def core_wait_share(events: Events, account: Account) -> float:
    """In the counted steps or the unprofiled ones, whichever is more."""
    profiled = core_waits(events)[account.counted].sum() / max(account.by_step[account.counted].sum(), 1)
    return min(max(float(profiled), events.run.baseline_core_wait_share if events.run else 0), 1)


def baseline_notes(fit: Fit, step_ms: float) -> Iterator[Note]:
    if (extra_ms := fit.unexplained_ns / 1e6) > 0.05 * step_ms and not fit.missed_stall:
        yield Note(
            "windows-differ",
            f"The unprofiled steps took {duration(extra_ms)} more than the profiled ones explain. "
            "The machine was busier then, or a rare slow step was not profiled: try --active with more steps.",
        )


def rank_notes(events: Events) -> Iterator[Note]:
    if len(events.ranks) > 1:
        yield Note(
            "one-rank",
            f"This is rank {events.rank} of the {len(events.ranks)} in the input, read alone.",
        )


def _step_notes(events: Events, account: Account) -> Iterator[Note]:
    steps = events.steps
    if steps.source in _INFERRED:
        yield Note("steps-inferred", _INFERRED[steps.source])
    for status, why in _WHY_LEFT_OUT.items():
        rows = np.flatnonzero((account.status == status) & ~account.counted)
        if len(rows):
            which = f"step{'s' * (len(rows) > 1)} {listed(steps.number[rows].tolist())}"
            took = "" if status is Status.EMPTY else f" ({duration(account.by_step[rows].sum() / 1e6)})"
            yield Note(f"{status.key}-steps", f"Left out {which}{took}, {why}.")
    for status in (Status.COLD, Status.PARTIAL):
        if (account.status[account.counted] == status).any():
            yield Note("unsteady-steps", f"The figures include steps that were {_WHY_LEFT_OUT[status]}.")

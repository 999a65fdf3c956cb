"""The verdict, and the sentence that states it."""

from typing import cast

from torchwhy.analysis.account import Account
from torchwhy.analysis.causes import Cause
from torchwhy.analysis.distortion import Fit
from torchwhy.analysis.steps import Status
from torchwhy.analysis.verdict import MAJOR_SHARE, verdict_of
from torchwhy.results.caveats import BUSY_SHARE, core_wait_share
from torchwhy.results.explanation import Verdict
from torchwhy.trace.arrays import Floats
from torchwhy.trace.events import Events
from torchwhy.wording import percent

_ON_DEVICE = {
    Cause.COMPUTE: "Compute-bound: the GPU is running kernels {} of the time.",
    Cause.OVERHEAD: "Overhead-bound: the GPU waits for the CPU to launch its next kernel {} of the time.",
    Cause.INPUT: "Input-bound: the GPU waits for data {} of the time.",
    Cause.HOST: "Host-bound: the GPU waits for Python or other CPU work {} of the time.",
    Cause.TRANSFER: "Transfer-bound: copies to and from the GPU take {} of the time.",
    Cause.COMMUNICATION: "Communication-bound: talking to other ranks, or waiting for them, takes {} of the time.",
    Cause.STARTUP: "Startup-bound: compiling, loading and first calls take {} of the time.",
}
_ON_CPU = _ON_DEVICE | {
    Cause.COMPUTE: "Compute-bound: operators are doing real work {} of the time.",
    Cause.OVERHEAD: "Overhead-bound: the operators are so small that calling them takes {} of the time.",
    Cause.INPUT: "Input-bound: the model waits for data {} of the time.",
    Cause.HOST: "Host-bound: Python outside any PyTorch operator takes {} of the time.",
}


def judge(events: Events, account: Account, ledger: Floats, fit: Fit) -> tuple[Verdict, str]:
    cause = verdict_of(ledger)
    reason = _missing_evidence(events, account)
    if not reason and fit.missed_stall and core_wait_share(events, account) >= BUSY_SHARE:
        reason = "other work kept taking the job's core, and the steps that it held up take much of the time."
    elif not reason and fit.missed_stall:
        reason = "a few very slow steps take much of the time, and none of them was profiled. "
        reason += "Record enough steps to catch one, as with --wait 200 --active 200."
    elif not reason and cause is None and fit.unexplained_ns:
        reason = "the profiled steps were much faster than the unprofiled ones, so they do not show what slows the job."
    if reason or cause is None:
        return "unknown", f"No verdict: {reason or _unexplained(events, ledger)}"
    sentences = _ON_CPU if account.device is None else _ON_DEVICE
    share = ledger / ledger.sum()
    sentence = sentences[cause].format(percent(share[cause]))
    if share[Cause.UNATTRIBUTED] >= MAJOR_SHARE:
        sentence += f" The trace cannot explain another {percent(share[Cause.UNATTRIBUTED])}."
    return cast(Verdict, cause.key), sentence


def _missing_evidence(events: Events, account: Account) -> str | None:
    status = account.status[account.counted]
    if account.unseen_device:
        return account.unseen_device
    if (status == Status.EMPTY).all() and events.host.on_collective_threads.any():
        return "the trace has collectives but no operators, so it does not show what ran between them."
    if (status == Status.EMPTY).all():
        return "no operator ran in the recorded steps. With a schedule, the loop must go on through its active steps."
    if (status == Status.LOST).any():
        if not events.complete:
            return "the file is cut off, and what is left does not cover a whole step."
        return "too many of the launched kernels are missing from the trace. Record fewer steps."
    if not events.complete and not events.run:
        if events.steps.source == "repetition":
            return "the file is cut off, so the repeats in it may be the layers of one step."
        if len(status) < 2:
            return "the file is cut off, and the one step that is left may be a cold one."
    return None


def _unexplained(events: Events, ledger: Floats) -> str:
    if not ledger[Cause.UNATTRIBUTED]:
        return "nothing but the profiler itself took any time."
    idle = f"the GPU is idle {percent(ledger[Cause.UNATTRIBUTED] / ledger.sum())} of the time"
    if not events.host.is_operator.any():
        return f"{idle}, and the trace has no CPU operators to say why. Record ProfilerActivity.CPU too."
    return f"{idle} although its next work was already launched. The trace does not show what it waits for."

"""From a ledger to one word."""

from torchwhy.analysis.causes import Cause
from torchwhy.trace.arrays import Floats

MAJOR_SHARE = 0.25
TOGETHER_SHARE = 0.5
MAX_UNEXPLAINED_SHARE = 0.5

_WASTE = [c for c in Cause if c not in (Cause.COMPUTE, Cause.PROFILER, Cause.UNATTRIBUTED)]


def verdict_of(ledger: Floats) -> Cause | None:
    """The cause that bounds the job, or None when most of its time is unexplained."""
    waste = sum(ledger[cause] for cause in _WASTE)
    explained = waste + ledger[Cause.COMPUTE]
    if explained <= 0 or ledger[Cause.UNATTRIBUTED] > MAX_UNEXPLAINED_SHARE * (explained + ledger[Cause.UNATTRIBUTED]):
        return None
    largest = max(_WASTE, key=lambda cause: ledger[cause])
    bound = ledger[largest] >= MAJOR_SHARE * explained or waste >= TOGETHER_SHARE * explained
    return largest if bound else Cause.COMPUTE

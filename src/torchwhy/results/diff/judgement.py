"""The verdict of a comparison: which ratio to believe, how sure it is, and how to say so."""

from collections.abc import Iterator, Mapping
from math import log

import msgspec

from torchwhy.analysis.diff.drift import Controlled, controlled_ratio
from torchwhy.analysis.diff.noise import HOST_DRIFT, SAME_WITHIN, Outcome, Ratio, jitter, time_ratio
from torchwhy.analysis.steps import Status
from torchwhy.results.diff.sides import Recording, Runs
from torchwhy.results.diff.stalls import stall_remarks
from torchwhy.trace.run import Site
from torchwhy.wording import percent, times

# Where two runs are known to have the same settings, a change in all of the work is more likely the machine's.
SAME_SETTINGS_DRIFT = 0.14
HOPELESS_RANGE = 4  # from one end of the interval to the other
LEAST_DRIFT = 0.02  # less is left in the ratio
# The most that the profiler's options slow the host by.
STACKS_COST, OTHER_OPTIONS_COST = 2.5, 1.3


class Judgement(msgspec.Struct, frozen=True):
    verdict: Outcome
    summary: str
    measured: float
    ratio: Ratio | None = None  # None where the two times cannot be compared
    controlled: Controlled | None = None
    remarks: list[str] = []

    @property
    def drift(self) -> float | None:
        return self.measured / self.ratio.value if self.ratio and self.ratio.value != self.measured else None


def judge_speed(a: Runs, b: Runs, lines: Mapping[Site, Site], unlike: set[str]) -> Judgement:
    """`unlike` has the codes of the ways in which the sides differ."""
    measured = _measured(a, b, unlike)
    if obstacle := _obstacle(a, b, unlike):
        return Judgement("unclear", f"Unclear: {obstacle}", measured.value)
    if _fingerprint(a) == _fingerprint(b):
        return Judgement("same", "The same: A and B are one recording.", 1, Ratio(1, 1, 1))
    controlled = _controlled(a, b, lines, measured) if unlike <= {"shapes"} else None
    ratio = _best(a, b, measured, controlled)
    stalls = list(stall_remarks(a, b))
    remarks = [*stalls, *_noise_remarks(ratio, measured, None if stalls else controlled)]
    return Judgement(ratio.outcome, _summary(ratio), measured.value, ratio, controlled, remarks)


def _fingerprint(runs: Runs) -> list[tuple[int, list[float], float]]:
    return sorted(
        (each.events.origin_ns, [step.ms for step in each.explanation.steps], each.own_ms) for each in runs.all
    )


def _measured(a: Runs, b: Runs, unlike: set[str], host_drift: float = HOST_DRIFT) -> Ratio:
    ratio = time_ratio([each.timing for each in a.all], [each.timing for each in b.all], host_drift)
    if "profiler" not in unlike:
        return ratio
    stacks = [side.typical.events.has_frames and not side.typical.events.run for side in (a, b)]
    costs = [STACKS_COST if own and not all(stacks) else OTHER_OPTIONS_COST for own in stacks]
    ours, theirs = (
        side.device_share + (1 - side.device_share) / cost for side, cost in zip((a, b), costs, strict=True)
    )
    return Ratio(ratio.value, ratio.low * theirs, ratio.high / ours)


def _controlled(a: Runs, b: Runs, lines: Mapping[Site, Site], measured: Ratio) -> Controlled | None:
    # Each run's own figure also holds the drift between its windows, which the lowest has least of.
    inflation = min(each.explanation.profiled_step_ms / (each.explanation.step_ms or 1) for each in (*a.all, *b.all))
    return controlled_ratio(a.tasks(lines), b.tasks({}), measured.value, inflation, max(a.device_share, b.device_share))


def _best(a: Runs, b: Runs, measured: Ratio, controlled: Controlled | None) -> Ratio:
    """The controlled ratio, if it is the sharper one and the rest of the change is as small as drift can be."""
    if controlled is None:
        return measured
    ratio, plausible = controlled.ratio, measured
    if len(a.all) == len(b.all) == 1 and a.typical.events.run and b.typical.events.run:
        plausible = _measured(a, b, set(), SAME_SETTINGS_DRIFT)
        if not plausible.holds(ratio.value):  # a machine that is fought over has uneven steps, and can be far slower
            unevenness = max(jitter(side.typical.timing) for side in (a, b))
            plausible = _measured(a, b, set(), SAME_SETTINGS_DRIFT + unevenness)
    # The interval leans towards the measured ratio, which is no evidence where nothing stands out.
    nearest = ratio.value if ratio.holds(1) else min(max(measured.value, ratio.low), ratio.high)
    if abs(log(measured.value / nearest)) > abs(log(nearest)):  # the controls, not the program, made most of it
        measured = plausible
    if not plausible.holds(ratio.value):
        return measured
    if ratio.outcome == "unclear" or ratio.high * measured.low >= measured.high * ratio.low:
        return measured
    drift = measured.value / ratio.value
    if ratio.outcome == "same" or abs(drift - 1) < LEAST_DRIFT:
        # That every operator changed alike may be the program's doing, so it is never explained away.
        low, high = measured.value - LEAST_DRIFT, measured.value + LEAST_DRIFT
        kept = Ratio(measured.value, min(ratio.low, low), max(ratio.high, high))
        return kept if kept.outcome == ratio.outcome else measured
    return ratio


def _obstacle(a: Runs, b: Runs, unlike: set[str]) -> str | None:
    """Why the two times cannot be compared at all."""
    if "steps" in unlike:
        return "one side has no steps, so its time cannot be set against a step of the other."
    for name, side in (("A", a), ("B", b)):
        for each in side.all:
            if (
                any(note.code == "bounded" for note in each.explanation.health)
                and each.explanation.step_basis == "window"
            ):
                return f"{name} has no steps and was recorded only in part, so its length says nothing about its speed."
            if not each.events.complete and each.explanation.step_basis != "unprofiled":
                return f"{name} is cut off, so the steps that are left of it need not be typical."
            if not _is_timed(each):
                return f"{name} does not show how long a step takes. {each.explanation.summary}"
    return None


def _is_timed(recording: Recording) -> bool:
    account = recording.account
    status = account.status[account.counted]
    missing = account.unseen_device or ((status == Status.LOST) | (status == Status.EMPTY)).any()
    return recording.explanation.step_basis == "unprofiled" or not missing


def _summary(ratio: Ratio) -> str:
    length = f"{times(ratio.value)} times as long as A ({times(ratio.low)} to {times(ratio.high)})"
    if ratio.outcome == "faster":
        return f"Faster: B takes {length}, which is {percent(1 - ratio.value)} less time."
    if ratio.outcome == "slower":
        return f"Slower: B takes {length}" + (
            f", which is {percent(ratio.value - 1)} more time." if ratio.value < 2 else "."
        )
    if ratio.outcome == "same":
        return f"The same: B takes {length}."
    if ratio.high > HOPELESS_RANGE * ratio.low:
        return f"Unclear: B takes {length}. The timings are too uneven to tell."
    return f"Unclear: B takes {length}, and two runs of one job can differ by that much."


def _noise_remarks(ratio: Ratio, measured: Ratio, controlled: Controlled | None) -> Iterator[str]:
    if ratio.value != measured.value:
        drift = measured.value / ratio.value
        yield (
            f"The measured ratio is {times(measured.value)}, but work that did not change took "
            f"{percent(abs(drift - 1))} {'more' if drift > 1 else 'less'} time in B. That is put down to the machine, "
            "and B's parts are shown at A's speed."
        )
    elif controlled and abs(controlled.ratio.value - 1) < LEAST_DRIFT < SAME_WITHIN < abs(measured.value - 1):
        yield (
            "No line or operator stands out: both sides do the same work, and all of it changed alike. "
            "A busy machine does that, as does a change of library or environment."
        )
    if ratio.outcome == "unclear":
        yield "For a narrower interval, record several runs a side, taking turns, and pass a folder of each."

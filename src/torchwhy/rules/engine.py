"""Runs the rules, prices what they see by replay, and ranks it with no time counted twice."""

from collections.abc import Iterator

import msgspec
import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.places import Place
from torchwhy.analysis.pricing import Pricer
from torchwhy.analysis.replay import Change, Factors, Outlook
from torchwhy.analysis.verdict import MAJOR_SHARE
from torchwhy.rules.catalogue import RULES
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.arrays import Mask

CLAIMS_BELOW = 0.9
TRIVIAL_SHARE = 0.03  # of the step
UNPRICED_WEIGHT = 0.5  # a finding with no estimate ranks by this much of its stake, unless it is the verdict
# Two runs of one job differ too, so each range is widened by a share of the gain and a share of the step.
GAIN_DRIFT, STEP_DRIFT = 0.04, 0.05


class Priced(msgspec.Struct):
    rule: Rule
    sighting: Sighting
    gain_ms: tuple[float, float, float] | None  # worst, expected, best
    stake_weight: float = UNPRICED_WEIGHT
    place: Place | None = None

    @property
    def cause(self) -> Cause:
        return self.rule.cause if self.sighting.cause is None else self.sighting.cause

    @property
    def weight(self) -> float:
        return self.gain_ms[Outlook.EXPECTED] if self.gain_ms else self.stake_weight * self.sighting.stake_ms


class Diagnosis(msgspec.Struct, frozen=True):
    findings: list[Priced]
    folded: list[Priced]  # too small to matter


def diagnose(job: Job, pricer: Pricer) -> Diagnosis:
    found = sorted(_sightings(job, pricer), key=lambda each: (each.rule.remoteness, -each.weight))
    # Two fixes can be worth the same idle time. Each gets no more than it adds to the more direct or larger ones.
    together, saved = Change(), 0.0
    for each in found:
        if each.sighting.change and each.gain_ms and _matters(each, job):
            together += each.sighting.change
            alone = pricer.saved_ns(each.sighting.change)
            kept = float(np.clip((pricer.saved_ns(together) - saved) / alone, 0, 1)) if saved and alone else 1
            worst, expected, best = (gain * kept for gain in each.gain_ms)
            each.gain_ms, saved = (worst, expected, best), saved + alone * kept
            if not _matters(each, job) and not all(other.rule.claims for other in found):
                # It is still a fault, and worth fixing for whoever cannot make the larger change.
                shared = "the first finding would win the same time"
                each.gain_ms, each.sighting = (
                    None,
                    msgspec.structs.replace(each.sighting, assumption=shared, stake_ms=alone / 1e6, always=True),
                )
    for each in (each for each in found if each.rule.takes_rest):
        won = sum(other.weight for other in found if other.gain_ms and other.cause is each.cause)
        each.sighting = msgspec.structs.replace(each.sighting, stake_ms=max(each.sighting.stake_ms - won, 0))
        each.stake_weight = UNPRICED_WEIGHT if won else each.stake_weight
    found.sort(key=lambda each: -each.weight)
    findings = [each for each in found if _matters(each, job)]
    for each in findings:
        each.place = job.places.heaviest(each.sighting.at) if each.sighting.at else None
    return Diagnosis(findings, [each for each in found if not _matters(each, job) and each.weight > 0])


def _matters(found: Priced, job: Job) -> bool:
    return found.sighting.always or found.weight >= TRIVIAL_SHARE * job.step_ms


def _sightings(job: Job, pricer: Pricer) -> Iterator[Priced]:
    claimed_work: Mask = np.zeros(len(job.whole.device), dtype=bool)
    job.rates = {cause: pricer.rate(cause) for cause in Cause}
    for rule in RULES.values():
        job.unprofiled_rate = job.rates[rule.cause]
        for sighting in list(rule.detect(job)):
            if sighting.change is None:
                yield Priced(rule, sighting, None, 1 if rule.cause is job.verdict else UNPRICED_WEIGHT)
                continue
            change = _unclaimed(sighting.change, job, claimed_work) if rule.claims else sighting.change
            # A replay cannot know what a fix does to time that the trace does not explain.
            confidence = "low" if job.share(Cause.UNATTRIBUTED) >= MAJOR_SHARE else sighting.confidence
            found = Priced(rule, msgspec.structs.replace(sighting, change=change, confidence=confidence), None)
            expected = pricer.gain_ms(change, Outlook.EXPECTED, found.cause)
            found.gain_ms = expected, expected, expected
            if _matters(found, job):
                worst, best = (
                    pricer.gain_ms(change, outlook, found.cause) for outlook in (Outlook.WORST, Outlook.BEST)
                )
                drift = GAIN_DRIFT * expected + min(STEP_DRIFT * job.step_ms, expected / 2)
                best = min(max(best, expected) + drift, job.step_ms)
                found.gain_ms = max(min(worst, expected) - drift, 0), min(expected, best), best
                if rule.claims:
                    _claim(change, job, claimed_work)
            yield found


def _unclaimed(change: Change, job: Job, claimed_work: Mask) -> Change:
    def free(factors: Factors, keep: Mask) -> Factors:
        worst, expected, best = (each[keep] if isinstance(each, np.ndarray) else each for each in factors)
        return worst, expected, best

    return msgspec.structs.replace(
        change,
        host=[(time.without(job.claimed), factors) for time, factors in change.host],
        device=[(rows[~claimed_work[rows]], free(factors, ~claimed_work[rows])) for rows, factors in change.device],
    )


def _claim(change: Change, job: Job, claimed_work: Mask) -> None:
    """Side effects, which change time only a little or add to it, claim nothing."""
    for time, factors in change.host:
        if factors[Outlook.EXPECTED] < CLAIMS_BELOW:
            job.claimed = job.claimed.either(time)
    for rows, scale in change.device:
        claimed_work[rows] |= scale[Outlook.EXPECTED] < 1

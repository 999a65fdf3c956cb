"""One answer for many ranks: each is reduced on its own, and the typical one carries the comparison."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, cast

import msgspec
import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.heap import heap_of
from torchwhy.analysis.ranks.lateness import Straggler, find_straggler
from torchwhy.analysis.ranks.likeness import group_alike, most_typical
from torchwhy.analysis.ranks.matching import Matched, clock_offsets, match_collectives
from torchwhy.analysis.ranks.summary import RankSummary, summarise
from torchwhy.analysis.scope import Scope
from torchwhy.analysis.verdict import verdict_of
from torchwhy.errors import TorchwhyError
from torchwhy.results import explanation as answer
from torchwhy.results.communication import with_waiting
from torchwhy.results.measure import keyed, measure, rounded
from torchwhy.results.memory import failure_of, memory_findings
from torchwhy.results.places import where_of
from torchwhy.rules import exposed_communication, straggler
from torchwhy.trace.arrays import Ints
from torchwhy.trace.events import DeviceTotals, Events
from torchwhy.trace.kinds import Note
from torchwhy.wording import counted, duration, listed, ranges

WORST_SHARE = 0.5  # of the gain from a straggler


class Reduced(msgspec.Struct, frozen=True):
    """What travels back from a worker. A rank with no verdict has no summary."""

    rank: int
    summary: RankSummary | None
    world_size: int
    totals: DeviceTotals | None
    peak_bytes: int | None
    memory_findings: list[answer.Finding]
    failure: answer.OutOfMemory | None
    health: list[Note]


def reduce_rank(events: Events, scope: Scope) -> Reduced:
    measured, heap = measure(events, scope), heap_of(events, scope)
    health, summary = list(events.health), None
    if measured.verdict == "unknown" and not (measured.ledger[Cause.COMPUTE] and events.complete):
        health.append(Note("rank-left-out", measured.summary))
    else:
        summary = summarise(events, measured.account, measured.ledger, measured.scale)
    peak, findings = (heap.peak_bytes, memory_findings(heap)) if heap else (None, [])
    return Reduced(
        events.rank or 0, summary, events.world_size, events.totals, peak, findings, failure_of(events), health
    )


class RankComparison:
    def __init__(self, reduced: list[Reduced], notes: list[Note], merged: bool) -> None:
        self.reduced, self._notes, self._merged = reduced, notes, merged
        self.ranks = [each.summary for each in reduced if each.summary]
        self.world_size = max(*(each.world_size for each in reduced), reduced[-1].rank + 1)
        self.matched: list[Matched] = match_collectives(self.ranks)
        self.offsets_ns = clock_offsets(self.matched, len(self.ranks))  # from each rank's own time zero
        self.late = find_straggler(self.ranks, self.matched, self.offsets_ns)
        self.groups: list[Ints] = []
        self.typical = reduced[0].rank
        if self.ranks:
            ledgers = np.array([rank.ledger_ms for rank in self.ranks])
            self.groups = group_alike(ledgers, self.late.position if self.late else None)
            self.typical = self.ranks[most_typical(ledgers, self.groups[0])].rank

    def complete(self, own: answer.Explanation) -> tuple[answer.Explanation, list[int | None]]:
        """The typical rank's explanation as the job's, and where in it each of the job's findings stood."""
        communication = own.communication
        if communication and self.ranks:
            member = [rank.rank for rank in self.ranks].index(self.typical)
            own_world = next(each.world_size for each in self.reduced if each.rank == self.typical)
            communication = with_waiting(communication, self.matched, member, own_world)
        findings = list(self._findings(own, communication))
        totals = [each.totals for each in self.reduced[: 1 if self._merged else None] if each.totals]

        def expense(spent: answer.Expense | None) -> answer.Expense | None:
            return spent and answer.Expense.of(spent.total, own.step_ms, [finding for finding, _ in findings])

        explanation = msgspec.structs.replace(
            own,
            findings=[finding for finding, _ in findings],
            communication=communication,
            out_of_memory=own.out_of_memory or next((each.failure for each in self.reduced if each.failure), None),
            money=expense(own.money),
            energy_kwh=expense(own.energy_kwh),
            device=answer.DeviceSummary(sum(t.events for t in totals), sum(t.busy_ns for t in totals) / 1e6)
            if totals
            else None,
            ranks=self._ranks(),
            health=[*self._notes, *self._missing(), *self._health(own)],
        )
        return explanation, [position for _, position in findings]

    def _findings(
        self, own: answer.Explanation, communication: answer.Communication | None
    ) -> Iterator[tuple[answer.Finding, int | None]]:
        late = self.late and self._straggler(self.late)
        cost = self.late.cost_ms if self.late else 0
        for position, finding in enumerate(own.findings):
            if finding.rule == exposed_communication.RULE.name:
                stake = own.ledger_ms.get("communication", 0) - cost
                if stake < exposed_communication.MIN_SHARE * own.step_ms:
                    continue
                if communication:
                    words = exposed_communication.across_ranks(communication.waiting_share, self.late is not None)
                    finding = msgspec.structs.replace(finding, evidence=finding.evidence + words[0], **words[1])
            # The others' faults gain little while they wait for a straggler, unless it has them too.
            if late and (late.confidence != "low" or (finding.gain_ms or 0) < cost):
                yield late, None
                late = None
            yield finding, position
        if late:
            yield late, None
        seen = {finding.rule for finding in own.findings}
        for each in self.reduced:
            for finding in each.memory_findings:
                if finding.rule not in seen:
                    seen.add(finding.rule)
                    yield msgspec.structs.replace(finding, title=f"{finding.title}, on rank {each.rank}"), None

    def _straggler(self, late: Straggler) -> answer.Finding:
        rank = self.ranks[late.position].rank
        evidence, fix, confidence = straggler.describe(late, rank, len(self.ranks) == self.world_size)
        gain = late.cost_ms if late.cause is None else min(late.cost_ms, late.extra_ms)
        return answer.Finding(
            rule=straggler.RULE.name,
            cause="communication",
            title=f"All ranks wait for rank {rank}",
            gain_ms=gain,
            gain_range_ms=(0 if confidence == "low" else WORST_SHARE * gain, late.cost_ms),
            confidence=confidence,
            where=where_of(late.site),
            module=None,
            evidence=evidence,
            fix=fix,
            assumption="it arrives with the next-latest rank",
        )

    def _ranks(self) -> answer.Ranks:
        late, peaks = self.late, {each.rank: each.peak_bytes or 0 for each in self.reduced}
        groups = []
        for rows in self.groups:
            members = [self.ranks[row] for row in rows.tolist()]
            ledger = np.mean([member.ledger_ms for member in members], axis=0)
            verdict: Any = "unknown" if (cause := verdict_of(ledger)) is None else cause.key
            numbers = [member.rank for member in members]
            peak = max(peaks[number] for number in numbers) or None
            groups.append(answer.RankGroup(numbers, verdict, rounded(ledger.sum()), keyed(Cause, ledger), peak))
        return answer.Ranks(
            count=len(self.reduced),
            straggler=self.ranks[late.position].rank if late else None,
            straggler_cause=cast(Any, late.cause.key) if late and late.cause is not None else None,
            world_size=self.world_size,
            matched_collectives=sum(len(group.calls) for group in self.matched),
            summary=self._sentence(),
            groups=groups,
        )

    def _sentence(self) -> str:
        if late := self.late:
            rank = self.ranks[late.position].rank
            return f"Rank {rank} is the latest, and holds the others up by {duration(late.cost_ms)} a step."
        if self.matched:
            return "No rank is consistently late."
        if any(len(rank.collectives) for rank in self.ranks):
            return "Their collectives could not be matched, so no straggler was looked for."
        return "They ran no collectives, so none waits for another."

    def _missing(self) -> Iterator[Note]:
        absent = self.world_size - len(self.reduced)
        if absent:
            present = ranges([each.rank for each in self.reduced])
            yield Note(
                "ranks-missing",
                f"This lacks {counted(absent, 'rank')} of {self.world_size:,}, and has {present}. "
                "A wait for a missing rank passes for transfer.",
            )

    def _health(self, own: answer.Explanation) -> Iterator[Note]:
        """The typical rank's notes, and one for each kind that only other ranks have."""
        yield from (note for note in own.health if note.code != "one-rank")
        codes = Counter(note.code for each in self.reduced for note in set(each.health))
        for code in [code for code in codes if code not in {note.code for note in own.health}]:
            having = [each for each in self.reduced if any(note.code == code for note in each.health)]
            example = next(note.message for note in having[0].health if note.code == code)
            others = f" Also rank{'s' * (len(having) > 2)} {ranges([each.rank for each in having[1:]])}." * (
                len(having) > 1
            )
            left_out = " is left out of the comparison." if code == "rank-left-out" else ":"
            yield Note(code, f"Rank {having[0].rank}{left_out} {example}{others}")


def unreadable_notes(errors: Sequence[tuple[int, TorchwhyError]]) -> list[Note]:
    if not errors:
        return []
    which = f"rank{'s' * (len(errors) > 1)} {listed([rank for rank, _ in errors])}"
    return [Note("ranks-unreadable", f"Left out {which}: {errors[0][1]}")]

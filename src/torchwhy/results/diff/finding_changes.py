"""The findings that one side has and the other has not."""

from collections.abc import Iterable

import msgspec

from torchwhy.results.diff.comparison import Findings
from torchwhy.results.explanation import Explanation, Finding

STRAGGLER = "straggler"
BORDERLINE_SHARE = 0.06  # of the step: a finding this small comes and goes between runs
# These are about the whole job. Their line is only where most of the evidence lies, and can change while they stay.
JOB_WIDE = {
    "allocator-retries", "dataloader-wait", "decode-bandwidth", "exposed-communication", "float32-matmul",
    "garbage-collection", "grad-in-inference", "kernel-variance", "memory-fragmentation", "no-kv-cache",
    "small-operators", "too-few-workers", "unfused-elementwise", "worker-restart",
}  # fmt: skip


def finding_changes(a: list[Explanation], b: list[Explanation]) -> Findings:
    """Each side has its most typical run first. A fault counts as absent only where it was looked for."""
    ours, theirs = _usual(a), _usual(b)

    def is_absent(finding: Finding, own: Explanation, others: list[Explanation]) -> bool:
        if finding.cause == "memory":
            return all(each.memory for each in others)
        # A straggler takes the place of other findings about communication, without mending them.
        if finding.cause == "communication" and finding.rule != STRAGGLER and any(map(_has_straggler, others)):
            return False
        small = (finding.gain_ms or 0) < BORDERLINE_SHARE * own.step_ms
        seen = any(finding.rule in each.folded or _is_among(finding, each.findings) for each in others)
        return others[0].verdict != "unknown" and not (small and seen)

    fixed = [each for each in ours if not _is_among(each, theirs) and is_absent(each, a[0], b)]
    new = [each for each in theirs if not _is_among(each, ours) and is_absent(each, b[0], a)]
    remaining = [each for each in theirs if _is_among(each, ours) or (each.rule in a[0].folded and each not in new)]
    return Findings(fixed, new, remaining)


def _has_straggler(explanation: Explanation) -> bool:
    return any(finding.rule == STRAGGLER for finding in explanation.findings)


def _is_among(finding: Finding, others: Iterable[Finding]) -> bool:
    return any(finding.rule == each.rule and not _lie_apart(finding, each) for each in others)


def _lie_apart(a: Finding, b: Finding) -> bool:
    """Lines go by their text, and functions by their name, since an edit moves them."""
    if a.rule in JOB_WIDE or not a.where or not b.where:
        return False
    if a.where.source and b.where.source:
        return a.where.source != b.where.source
    if a.where.function or b.where.function:
        return bool(a.where.function and b.where.function) and a.where.function != b.where.function
    return a.where.line != b.where.line


def _usual(runs: list[Explanation]) -> list[Finding]:
    """The faults that most of the runs have. One that they put at different lines is kept, with no line."""
    found = [finding for run in runs for finding in run.findings]
    usual: list[Finding] = []
    for finding in (*found, *(msgspec.structs.replace(each, where=None) for each in found)):
        if not _is_among(finding, usual) and 2 * sum(_is_among(finding, run.findings) for run in runs) > len(runs):
            usual.append(finding)
    return usual

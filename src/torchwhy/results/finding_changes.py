"""The findings that one side has and the other has not."""

from torchwhy.results.comparison import Findings
from torchwhy.results.explanation import Explanation, Finding

STRAGGLER = "straggler"
BORDERLINE_SHARE = 0.06  # of the step: a finding this small comes and goes between runs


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
        seen = any(finding.rule in (*each.folded, *(found.rule for found in each.findings)) for each in others)
        return others[0].verdict != "unknown" and not (small and seen)

    fixed = [each for rule, each in ours.items() if rule not in theirs and is_absent(each, a[0], b)]
    new = [each for rule, each in theirs.items() if rule not in ours and is_absent(each, b[0], a)]
    return Findings(
        fixed, new, [each for rule, each in theirs.items() if rule in ours or (rule in a[0].folded and each not in new)]
    )


def _has_straggler(explanation: Explanation) -> bool:
    return any(finding.rule == STRAGGLER for finding in explanation.findings)


def _usual(runs: list[Explanation]) -> dict[str, Finding]:
    """The largest finding of each rule that fires in most of the runs."""
    fired = [{finding.rule for finding in run.findings} for run in runs]
    usual: dict[str, Finding] = {}
    for finding in (each for run in runs for each in run.findings):
        if 2 * sum(finding.rule in rules for rules in fired) > len(runs):
            usual.setdefault(finding.rule, finding)
    return usual

"""The one line that holds most of a change, if there is one."""

from torchwhy.results.diff.comparison import Change
from torchwhy.results.diff.finding_changes import STRAGGLER
from torchwhy.results.diff.judgement import LEAST_DRIFT, Judgement
from torchwhy.results.diff.sides import Runs
from torchwhy.results.places import line_name, where_of

BLAMED_SHARE, MOVED_SHARE = 0.3, 2.5  # of the change; far more than all of it is work that moved from other lines


def blame(a: Runs, b: Runs, judged: Judgement, by_line: list[Change], by_cause: list[Change]) -> Change | None:
    ratio, controlled = judged.ratio, judged.controlled
    if ratio is None or judged.verdict not in ("faster", "slower"):
        return None
    whole = (ratio.value - 1) * a.step_ms
    if any(each.name == "communication" and each.change_ms / whole > 0.5 for each in by_cause):
        return _late_rank(a, b, whole)  # the line that waits for other ranks is not at fault
    shares = {each.where: each.change_ms / whole for each in by_line if each.where}
    if controlled:
        # A line that stands out from the controls is surer than one that is merely large.
        apart = {where_of(site): share / (ratio.value - 1) for site, share in controlled.by_line.items() if site}
        if max(apart.values(), default=0) >= BLAMED_SHARE or abs(controlled.ratio.value - 1) < LEAST_DRIFT:
            shares = {where: apart.get(where, 0) for where in shares}
    where = max(shares, key=shares.__getitem__, default=None)
    if where is None or not BLAMED_SHARE <= shares[where] <= MOVED_SHARE:
        return None
    return next(each for each in by_line if each.where == where)


def _late_rank(a: Runs, b: Runs, whole_ms: float) -> Change | None:
    """The line at which the slower side's straggler loses its time, with what that costs each side."""
    sides = [
        next((each for each in side.typical.explanation.findings if each.rule == STRAGGLER), None) for side in (a, b)
    ]
    ours, theirs = ((found and found.gain_ms) or 0 for found in sides)
    late = sides[whole_ms > 0]
    if late is None or late.where is None or (theirs - ours) / whole_ms < BLAMED_SHARE:
        return None
    return Change(line_name(late.where), ours, theirs, theirs - ours, late.where)

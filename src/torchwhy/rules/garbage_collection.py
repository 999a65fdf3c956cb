from collections.abc import Iterator

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.replay import Change
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.wording import duration


def detect(job: Job) -> Iterator[Sighting]:
    pauses = job.whole.collections.both(job.doing(Cause.HOST))
    if pauses.total:
        loops = job.whole.steps.source != "window"
        longest = duration((pauses.end - pauses.start).max() / 1e6)
        yield Sighting(
            evidence=f"Collections take {job.time(pauses.total)}; the longest took {longest}.",
            fix="Remove any gc.collect() from the loop, and call gc.freeze() after set-up"
            if loops
            else "gc.disable() while many objects are being made, and gc.enable() afterwards",
            title=None if loops else "Python's garbage collector pauses the script",
            assumption="the pauses go",
            change=Change(host=[(pauses, (0.25, 0.03, 0))]),
            at=job.during(pauses),
            confidence="high",
        )


RULE = Rule(
    name="garbage-collection",
    title="Python's garbage collector pauses the loop",
    cause=Cause.HOST,
    seen="The recorder timed collections within the steps.",
    why="A full collection visits every Python object, and a process with torch loaded has hundreds of thousands. "
    "Nothing is launched meanwhile.",
    fix="Remove gc.collect() from the loop. If the collections are automatic, call gc.freeze() after set-up, so "
    "that they skip what was built by then.",
    ignore="When you collect on purpose to free tensors held in reference cycles; then do it every few hundred steps.",
    detect=detect,
)

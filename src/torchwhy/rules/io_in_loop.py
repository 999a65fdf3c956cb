import re
from collections.abc import Iterator

import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.replay import Change
from torchwhy.rules.job import Job
from torchwhy.rules.rule import Rule, Sighting
from torchwhy.trace.intervals import Intervals

_IO_LINE = re.compile(
    r"\b(?:save\w*|savez\w*|dump|fsync|to_csv|imwrite)\(|(?<![\w.])open\(|\.(?:write\w*|flush)\(|\b(?:torch|np)\.load\("
)
_IO_FRAME = re.compile(r".*(?:torch[/\\]serialization|safetensors[/\\]torch)\.py\(\d+\): (?:save|load|save_file)$")


def detect(job: Job) -> Iterator[Sighting]:
    events = job.whole
    if events.run and events.lines is not None:
        is_io = np.array([bool(_IO_LINE.search(site.source)) for site in events.run.sites], dtype=bool)
        time = events.lines.union(is_io[events.lines.name])
    elif job.share(Cause.HOST) > 0.01:
        frames = events.frames_named(
            lambda name: name.endswith(("save", "load", "save_file")) and _IO_FRAME.match(name)
        )
        time = Intervals.union(frames.start, frames.end)
    else:
        return
    time = time.both(job.span).without(job.doing(Cause.INPUT))
    if time.total:
        yield Sighting(
            evidence=f"It takes {job.length(time)}.",
            fix="Do it every few hundred steps, or in the background",
            assumption="it becomes rare",
            change=Change(host=[(time, (0.2, 0.02, 0))], unsynced=time),
            at=job.during(time),
            confidence="high",
        )


RULE = Rule(
    name="io-in-loop",
    title="Files are written or read inside the loop",
    cause=Cause.HOST,
    seen="Time in torch.save, or on a line of your code that saves, writes or opens a file.",
    why="Saving copies every tensor to the CPU and waits for the disk, and the model stands still meanwhile.",
    fix="Save every few hundred steps, or in the background with torch.distributed.checkpoint.async_save. Buffer logs.",
    ignore="When the recorded steps happen to hold a save that is really rare.",
    detect=detect,
)

"""`lab dataloader`: a training loop that waits for its batches, and the same loop with workers."""

import re
from collections.abc import Iterator

from torchwhy.lab import observations
from torchwhy.lab.bench import Bench
from torchwhy.lab.lesson import Choices, Lesson, Point
from torchwhy.lab.trial import Trial
from torchwhy.render import words
from torchwhy.results.explanation import Finding
from torchwhy.wording import counted, duration, percent

WORKERS_WITHOUT_FORECAST = 4


def dataloader(bench: Bench, choices: Choices) -> Lesson:
    batch = choices.batch or 16
    options = {"batch": batch, "width": 512 if bench.machine.gpu else 32}
    starved = bench.run("workers-0", "no workers", "fp32", {**options, "workers": 0})
    finding = next((each for each in starved.explanation.findings if each.rule == "dataloader-wait"), None)
    workers = choices.workers or _assumed_workers(finding) or WORKERS_WITHOUT_FORECAST
    fed = bench.run(f"workers-{workers}", counted(workers, "worker"), "fp32", {**options, "workers": workers}, "uneven")
    waiting = f"{duration(starved.ms('input'))} of each step ({percent(starved.share('input'))})"
    answer = (
        f"For its data. With no workers, {waiting} goes to building the next batch, while the model does nothing."
        if starved.explanation.verdict == "input"
        else f"Waiting for data takes {waiting}, and is not what bounds this run. {starved.explanation.summary}"
    )
    still_starved = fed.explanation.verdict == "input"
    return Lesson(
        setup=f"training a small classifier on batches of {batch} images, each of which takes 1 ms to read",
        trials=[starved, fed],
        subject=starved,
        shown=[starved],
        answer=answer,
        points=list(_points(starved, fed, workers, finding)),
        next_command=f"lab dataloader --workers {2 * workers}" if still_starved and workers < 16 else "lab llm",
    )


def _assumed_workers(finding: Finding | None) -> int | None:
    number = re.match(r"\d+", finding.assumption) if finding else None
    return int(number[0]) if number else None


def _points(starved: Trial, fed: Trial, workers: int, finding: Finding | None) -> Iterator[Point]:
    loader = next((row for name, row in starved.operators.items() if name.startswith("enumerate(DataLoader)")), None)
    if loader:
        place = f" It is called at {words.place_phrase(finding.where, None)}" if finding and finding.where else ""
        yield Point(
            "In the table",
            f"The row enumerate(DataLoader) is the call for the next batch: {duration(loader['cpu_total'])} a profiled "
            f"step, of which {duration(loader['self_cpu'])} is self time, spent in Python or in reading.{place}",
        )
    comparison = fed.against(starved)
    yield Point(
        "The fix",
        f"With num_workers={workers}, other processes build batches while the model works. "
        + observations.speed(comparison, "without", "with them")
        + f" The wait is now {duration(fed.ms('input'))} a step.",
    )
    if finding and finding.gain_range_ms and comparison.verdict == "faster":
        gain = observations.shown(comparison.a.step_ms) - observations.shown(comparison.b.step_ms)
        text = (
            f"From the first recording alone, torchwhy expected a gain of {words.span(*finding.gain_range_ms)} a step, "
            f"assuming {finding.assumption}. With {counted(workers, 'worker')}, the step was {duration(abs(gain))} "
            f"{'shorter' if gain > 0 else 'longer'}."
        )
        if workers != _assumed_workers(finding):
            text += " To test the forecast itself, leave out --workers."
        yield Point("The forecast", text)
    yield Point("What bounds it now", fed.explanation.summary)

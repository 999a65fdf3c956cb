"""`lab matmul-add --sweep`: the size at which this machine turns from overhead to compute."""

import time
from collections.abc import Iterator

from torchwhy.analysis.verdict import MAJOR_SHARE
from torchwhy.lab.bench import Bench, TrialFailed
from torchwhy.lab.lesson import Choices, Lesson, Point, Sweep
from torchwhy.lab.observations import ratio
from torchwhy.lab.trial import Trial
from torchwhy.wording import listed, percent, scaled

SIZES = [8 << doubling for doubling in range(10)]
BUDGET_SECONDS = 48  # for the trials; starting torch and writing the reports come on top
GROWTH = 10  # doubling the size makes eight times the arithmetic, and spills out of caches
LEAST_CALLS = 14  # warm-up, and the shortest recording


def sweep(bench: Bench, choices: Choices) -> Lesson:
    dtype, deadline = choices.dtype or bench.machine.dtype, time.monotonic() + BUDGET_SECONDS
    trials: list[Trial] = []
    why = "too slow here to finish within a minute"
    for size in SIZES:
        left = deadline - time.monotonic()
        next_seconds = GROWTH * trials[-1].explanation.step_ms / 1000 if trials else 0
        if LEAST_CALLS * next_seconds > left:
            break
        try:
            options = {"size": size, "batch": choices.batch, "compiled": False}
            trials.append(bench.run(f"{size}_{dtype}", f"size {size}", dtype, options, seconds=left / 2))
        except TrialFailed as failure:
            if not trials:
                raise
            why = failure.reason.rstrip(".")
            break
    sizes, skipped = SIZES[: len(trials)], SIZES[len(trials) :]
    crossover = find_crossover(sizes, [trial.explanation.verdict for trial in trials])
    points = list(_points(sizes, trials, choices.batch or 1))
    if skipped:
        points.append(Point("Skipped", f"Size {listed(skipped)}: {why}."))
    return Lesson(
        setup=f"torch.add(torch.matmul(x, w), b) in {dtype}, from size {sizes[0]} to {sizes[-1]}",
        trials=trials,
        subject=trials[-1],
        shown=trials[-1:],
        answer=_answer(sizes, trials, crossover),
        points=points,
        next_command="lab linear",
        sweep=Sweep(sizes, skipped, crossover),
    )


def find_crossover(sizes: list[int], verdicts: list[str]) -> tuple[int, int] | None:
    """None unless every overhead-bound size is below every compute-bound one."""
    small, large = (
        [size for size, verdict in zip(sizes, verdicts, strict=True) if verdict == bound]
        for bound in ("overhead", "compute")
    )
    return (small[-1], large[0]) if small and large and small[-1] < large[0] else None


def _answer(sizes: list[int], trials: list[Trial], crossover: tuple[int, int] | None) -> str:
    if crossover:
        before, after = (percent(trials[sizes.index(size)].share("overhead")) for size in crossover)
        return (
            f"This machine crosses from overhead-bound to compute-bound between sizes {crossover[0]} and "
            f"{crossover[1]}. Overhead falls there from {before} of the step to {after}, and under "
            f"{percent(MAJOR_SHARE)} it no longer counts as the bound."
        )
    verdicts = {trial.explanation.verdict for trial in trials}
    if len(verdicts) == 1:
        return f"There is no crossover in this range: every size has the verdict {verdicts.pop()}."
    return "This run shows no single crossover. If the machine was busy with other work, run the sweep again."


def _points(sizes: list[int], trials: list[Trial], batch: int) -> Iterator[Point]:
    times = [trial.explanation.step_ms for trial in trials]
    flat = next((count for count, ms in enumerate(times) if ms > 2 * times[0]), len(times)) - 1
    if flat and trials[0].explanation.verdict == "overhead":
        yield Point(
            "Small sizes",
            f"Size {sizes[flat]} has {8**flat:,} times the arithmetic of size {sizes[0]}, and takes "
            f"{ratio(times[flat], times[0])} times as long. So most of the smallest step is the cost of calling.",
        )
    if len(trials) > 1 and trials[-1].explanation.verdict == "compute":
        rate = scaled(2 * batch * sizes[-1] ** 3 / times[-1] * 1000, "FLOP/s")
        yield Point(
            "Large sizes",
            f"From size {sizes[-2]} to {sizes[-1]}, 8 times the arithmetic takes {ratio(times[-1], times[-2])} "
            f"times as long, and the machine reaches {rate}.",
        )

"""`lab matmul-add`: one product and one addition, at one size."""

from collections.abc import Iterator
from statistics import median

from torchwhy.lab import observations
from torchwhy.lab.bench import Bench
from torchwhy.lab.lesson import Choices, Lesson, Point
from torchwhy.lab.sweep import sweep
from torchwhy.lab.trial import Trial
from torchwhy.wording import duration

COLD_RATIO = 1.5


def matmul_add(bench: Bench, choices: Choices) -> Lesson:
    if choices.sweep:
        return sweep(bench, choices)
    size, dtype = choices.size or 64, choices.dtype or bench.machine.dtype
    warmup, compiled = choices.warmup is not False, bool(choices.compile)
    threads = bench.machine.threads_for((choices.batch or 1) * size**3)

    def run(compiled: bool, warmup: bool) -> Trial:
        mode, start = "compiled" if compiled else "eager", "warm" if warmup else "cold"
        name = "_".join([_shape(choices.batch, size, "x"), dtype, start, mode])
        title = mode if warmup else f"{mode}, cold"
        options = {"size": size, "batch": choices.batch, "compiled": compiled}
        return bench.run(name, title, dtype, options, "even" if warmup else "cold", threads=threads)

    # The subject goes first, since only the first trial of a process starts cold. A cold one is too short to
    # be timed without the profiler, so the answer comes from a warm one.
    subject = run(compiled, warmup)
    steady = subject if warmup else run(compiled, True)
    eager = run(False, True) if compiled else None
    further = "--sweep" if compiled else f"--size {size} --compile"
    if steady.explanation.verdict == "overhead" and size < 2048:
        further = f"--size {4096 if bench.machine.gpu else 2048}"
    return Lesson(
        setup=f"torch.add(torch.matmul(x, w), b) on {_shape(choices.batch, size, ' x ')} x {size} tensors in {dtype}"
        + ", with one thread" * bool(threads),
        trials=list(dict.fromkeys(filter(None, [eager, subject, steady]))),
        subject=subject,
        shown=[steady],
        answer=observations.regime(steady),
        points=[
            *_cold_start(subject),
            *observations.distortion(steady),
            *observations.self_and_total(steady),
            *observations.chain(steady),
            *(observations.compiling(eager, steady) if eager else []),
        ],
        next_command=f"lab matmul-add {further}",
    )


def _shape(batch: int | None, size: int, separator: str) -> str:
    return f"{batch}{separator}{size}" if batch else str(size)


def _cold_start(trial: Trial) -> Iterator[Point]:
    if "first_call_ms" in trial.facts:
        first, steady = trial.facts["first_call_ms"], trial.explanation.step_ms
        if first > COLD_RATIO * steady:
            yield Point(
                "Cold start",
                f"The first call took {duration(first)}, {observations.ratio(first, steady)} times a steady one. "
                "It was a warm-up call, and is in no figure above; --no-warmup records it.",
            )
        return
    first, *later = trial.explanation.steps
    if first.number or not later:
        return
    steady = median(step.ms for step in later)
    text = f"The first step took {duration(first.ms)}, and the median of the later ones {duration(steady)}."
    if first.ms <= COLD_RATIO * steady:
        text += " In this run, the first call did not stand out."
    else:
        text += f" That is {observations.ratio(first.ms, steady)} times as much: a first call sets things up."
        text += " It is left out of the figures, as it should be from any benchmark." * (not first.counted)
    yield Point("Cold start", text)

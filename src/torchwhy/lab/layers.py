"""`lab linear` and `lab mlp`: what a layer is made of, eager and compiled."""

from collections.abc import Iterator

from torchwhy.knowledge.kernels import short_name
from torchwhy.lab import observations
from torchwhy.lab.bench import Bench, TrialFailed
from torchwhy.lab.lesson import Choices, Lesson, Point
from torchwhy.lab.trial import Trial
from torchwhy.wording import duration, how_many, percent

MLP_TOKENS = 128


def linear(bench: Bench, choices: Choices) -> Lesson:
    shape = [choices.batch or 1024, choices.size or 32]
    threads = bench.machine.threads_for(2 * shape[0] * shape[1] ** 2)
    trials, points = _eager_and_compiled(bench, choices, False, shape, threads)
    return Lesson(
        setup=f"nn.Linear({shape[1]}, {2 * shape[1]}) on {shape[0]:,} rows in {choices.dtype or bench.machine.dtype}"
        + ", with one thread" * bool(threads),
        trials=trials,
        subject=trials[-1] if choices.compile else trials[0],
        shown=trials,
        answer=_bias(trials[0]),
        points=points,
        next_command="lab mlp",
    )


def mlp(bench: Bench, choices: Choices) -> Lesson:
    batch, width = (64, 768) if bench.machine.gpu else (4, 256)
    shape = [choices.batch or batch, MLP_TOKENS, choices.size or width]
    trials, points = _eager_and_compiled(bench, choices, True, shape)
    return Lesson(
        setup=f"down(gelu(gate(x)) * up(x)) of width {shape[2]}, on {shape[0]} x {shape[1]} tokens "
        f"in {choices.dtype or bench.machine.dtype}",
        trials=trials,
        subject=trials[-1] if choices.compile else trials[0],
        shown=trials,
        answer=" ".join(_fusible(*trials)),
        points=points,
        next_command="lab attention",
    )


def _eager_and_compiled(
    bench: Bench, choices: Choices, gated: bool, shape: list[int], threads: int | None = None
) -> tuple[list[Trial], list[Point]]:
    def run(mode: str) -> Trial:
        dtype = choices.dtype or bench.machine.dtype
        return bench.run(
            mode, mode, dtype, {"gated": gated, "shape": shape, "compiled": mode == "compiled"}, threads=threads
        )

    eager = run("eager")
    points = [*observations.views(eager), *observations.kernels(eager)]
    if choices.compile is False:
        return [eager], points
    try:
        compiled = run("compiled")
    except TrialFailed as failure:
        if choices.compile:
            raise
        return [eager], [*points, Point("Not compiled", f"torch.compile failed here. {failure.reason}")]
    first = Point("Once only", f"The first call, which compiles, took {duration(compiled.facts['first_call_ms'])}.")
    return [eager, compiled], [*points, *observations.compiling(eager, compiled), first]


def _bias(trial: Trial) -> str:
    operators = trial.operators
    if any(name in operators for name in ("aten::add", "aten::add_")):
        return "Yes, in this run: the trace has an aten::add after the product."
    if "aten::addmm" not in operators:
        return "The trace has no aten::add, and no aten::addmm either: the chain above shows what took their place."
    answer = "No. There is no aten::add: aten::linear calls aten::addmm, which takes the bias along with the product."
    inside = {each: tally for each, tally in trial.launches.kernels.items() if "aten::addmm" in each[1:]}
    copies = {each: tally for each, tally in inside.items() if "cpy" in each.kernel or "copy" in each.kernel}
    if copies:
        name, ms = short_name(next(iter(copies)).kernel), sum(tally.ms for tally in copies.values())
        return (
            f"{answer} Here it is not free: {name} first spreads the bias over the output ({duration(ms)} under the "
            "profiler), and the matrix product (GEMM) then adds onto that."
        )
    if trial.on_gpu and round(trial.kernel_count) == 1:
        return f"{answer} One kernel does both, so the bias is added as the product is written out."
    return f"{answer} The trace shows no copy of the bias inside it."


def _fusible(eager: Trial, compiled: Trial | None = None) -> Iterator[str]:
    work = eager.launches.kernels
    rest = [tally for launch, tally in work.items() if launch.operator not in observations.PRODUCTS]
    whole = sum(tally.ms for tally in work.values())
    if whole:
        share = sum(tally.ms for tally in rest) / whole
        yield (
            f"Eager, the matrix products take {percent(1 - share)} of the kernels' time, and the "
            f"{how_many(sum(tally.calls for tally in rest))} operations between them {percent(share)}."
        )
    if compiled and (changes := compiled.against(eager).kernels):
        fused = [merge for merge in changes.merged if merge.level == "kernel" and merge.fused_in == "b"]
        yield (
            f"Compiling fused {' and '.join(fused[0].operators)} into one pass, so what lies between them is no longer "
            "written to memory and read back."
            if fused
            else f"Compiled, a step is {observations.kernels_word(compiled)}, against {how_many(eager.kernel_count)}."
        )

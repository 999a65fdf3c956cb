"""Points that several labs make. Each is drawn from a recording, and is left out if that does not show it."""

from collections.abc import Iterator
from itertools import pairwise

from torchwhy.knowledge.kernels import family_of, parts_of, short_name
from torchwhy.knowledge.operators import is_view
from torchwhy.lab.lesson import Point
from torchwhy.lab.trial import Trial
from torchwhy.results.comparison import Comparison
from torchwhy.results.judgement import times
from torchwhy.results.kernel_changes import how_many
from torchwhy.wording import duration, listed, percent

PRODUCTS = ("aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm")
MAX_KERNELS = 5
NOTABLE_DISTORTION = 1.4


def kernels_word(trial: Trial) -> str:
    """What does the work: on a CPU, a trace shows nothing below the operators."""
    count = how_many(trial.kernel_count)
    return f"{count} {'GPU operation' if trial.on_gpu else 'working operator'}{'s' * (count != '1')}"


def speed(comparison: Comparison, before: str, after: str) -> str:
    steps = f"{duration(comparison.b.step_ms)} a step {after}, against {duration(comparison.a.step_ms)} {before}"
    if comparison.verdict not in ("faster", "slower") or not comparison.ratio or not comparison.ratio_range:
        return f"It takes {steps}, which one recording of each cannot tell from noise."
    low, ratio, high = sorted(
        1 / each if comparison.verdict == "faster" else each for each in (comparison.ratio, *comparison.ratio_range)
    )
    change = "as fast" if comparison.verdict == "faster" else "as slow"
    return f"It takes {steps}: {times(ratio)} times {change} ({times(low)} to {times(high)})."


def regime(trial: Trial) -> str:
    explanation = trial.explanation
    step, compute, overhead = (duration(ms) for ms in (explanation.step_ms, trial.ms("compute"), trial.ms("overhead")))
    shares = percent(trial.share("compute")), percent(trial.share("overhead"))
    if explanation.verdict == "overhead":
        work = f"the kernels' own work is {compute} ({shares[0]})"
        if not trial.ms("compute"):
            work = "the arithmetic is over too quickly for the trace to tell it from the call"
        return (
            f"Overhead-bound. Of a step of {step}, {overhead} ({shares[1]}) goes to getting from Python to the "
            f"kernels, and {work}. A faster kernel does nothing about that cost; fewer and larger calls do."
        )
    if explanation.verdict == "compute":
        rest = f"Getting there from Python adds {overhead} ({shares[1]}), which is all that cheaper calls could win."
        if trial.on_gpu and not trial.ms("overhead"):
            rest = "The CPU queues each kernel while the last one still runs, so cheaper calls would win nothing."
        return f"Compute-bound. Of a step of {step}, {compute} ({shares[0]}) is the kernels' own work. {rest}"
    return f"Neither, in this run. {explanation.summary}"


def distortion(trial: Trial) -> Iterator[Point]:
    profiled, plain = trial.explanation.profiled_step_ms, trial.explanation.step_ms
    if profiled > NOTABLE_DISTORTION * plain:
        yield Point(
            "Measuring costs time",
            f"Under the profiler a step took {duration(profiled)}, and without it {duration(plain)}. The table has the "
            "profiled times, and the answer the others.",
        )


def self_and_total(trial: Trial) -> Iterator[Point]:
    rows = trial.per_step(tree=True, sort="cpu_total")
    pairs = [
        (outer, inner)
        for outer, inner in pairwise(rows)
        if inner["depth"] > outer["depth"] and inner["name"] in PRODUCTS
    ]
    for outer, inner in pairs[:1]:
        name = outer["name"] if outer["name"].startswith("aten::") else "The compiled graph"
        yield Point(
            "Self and total",
            f"{name} shows {duration(outer['cpu_total'])} of total CPU time a step, of which "
            f"{duration(outer['self_cpu'])} is its own; {duration(inner['cpu_total'])} is the {inner['name']} that it "
            "calls. Total time includes callees, so only self times add up.",
        )


def chain(trial: Trial) -> Iterator[Point]:
    """The heaviest path through the tree."""
    rows = trial.per_step(tree=True)
    weight = "device_total" if trial.on_gpu else "cpu_total"
    path = rows[:1]
    for row in rows[1:]:
        if row["depth"] != len(path):
            break
        path.append(row)
    while len(path) > 1 and path[-1][weight] < path[-2][weight] / 10 and path[-2]["name"].startswith("aten::"):
        path.pop()
    if not trial.on_gpu:
        last = next((depth for depth, row in enumerate(path) if row["name"] in PRODUCTS), len(path))
        path = path[: last + 1]
    names = [short_name(row["name"]) for row in path if not row["name"].startswith("ProfilerStep")]
    names = ["the compiled graph" if name.startswith("## Call") else name for name in names]
    if len(names) > 1:
        end = (
            "The last one runs on the GPU; the CPU only queues it, and moves on."
            if trial.on_gpu
            else "On a CPU the trace ends there: the kernel runs inside that operator, as its self time."
        )
        yield Point("From Python to the kernel", f"The heaviest chain is {' > '.join(names)}. {end}")


def views(trial: Trial) -> Iterator[Point]:
    rows = [row for name, row in trial.operators.items() if is_view(name) and not row["device_total"]]
    if rows:
        calls, ms = sum(row["calls"] for row in rows), sum(row["self_cpu"] for row in rows)
        yield Point(
            "Only metadata",
            f"{listed([row['name'] for row in rows], 6)} change sizes and strides, and move no data"
            f"{': none launches a kernel' * trial.on_gpu}. Their {how_many(calls)} calls a step take {duration(ms)} "
            "of CPU time under the profiler, which is the price of dispatch alone.",
        )


def kernels(trial: Trial) -> Iterator[Point]:
    ranked = sorted(trial.launches.by_kernel().items(), key=lambda entry: -entry[1].ms)
    entries = [
        f"{short_name(name)} ({f'{how_many(tally.calls)} calls, ' * (tally.calls >= 1.5)}{duration(tally.ms)})"
        for name, tally in ranked
    ]
    if not entries:
        return
    text = f"A step is {kernels_word(trial)}: {listed(entries, MAX_KERNELS)}."
    if trial.on_gpu and (family := family_of(ranked[0][0])):
        parts = parts_of(ranked[0][0])
        told = [f"{aspect.lower()}: {parts[aspect]}" for aspect in ("Data type", "Tensor cores") if aspect in parts]
        text += f" The first is from {family[0]}" + (f" ({'; '.join(told)})." if told else ".")
    yield Point("The kernels", text)


def compiling(eager: Trial, compiled: Trial) -> Iterator[Point]:
    comparison = compiled.against(eager)
    changes = comparison.kernels
    merges = [merge.message for merge in changes.merged if merge.fused_in == "b"] if changes else []
    counts = f"A step is {kernels_word(eager)} eager, and {how_many(compiled.kernel_count)} compiled."
    if compiled.kernel_count > eager.kernel_count - 0.5:
        counts = f"No kernel was saved. {counts}"
    gone = [name for name in eager.operators if is_view(name) and name not in compiled.operators]
    dropped = [f"Compiling also dropped {listed(gone, 4)}."] if gone else []
    yield Point("What compiling changed", " ".join([*(merges or [counts]), *dropped]))

    ours, theirs = (
        {
            launch.kernel
            for launch in trial.launches.kernels
            if launch.operator in PRODUCTS and "emset" not in launch.kernel
        }
        for trial in (eager, compiled)
    )
    if eager.on_gpu and (kept := sorted(map(short_name, ours & theirs))):
        yield Point("What it did not", f"The matrix products still run {listed(kept, 3)}.")
    elif not eager.on_gpu and ours and theirs:
        yield Point("What it did not", f"The matrix products still go to PyTorch's own {listed(sorted(theirs))}.")

    costs = []
    if wrappers := comparison.wrappers:
        costs.append(
            f"Each call first passes torch.compile's guards and wrappers: {duration(wrappers.host_ms[1])} of CPU time "
            "under the profiler."
        )
    yield Point("What it is worth", " ".join([speed(comparison, "eager", "compiled"), *costs]))

"""Points that several labs make. Each is drawn from a recording, and is left out if that does not show it."""

from collections.abc import Iterator
from itertools import pairwise

from torchwhy.analysis.activity import DISPATCH_NS
from torchwhy.analysis.verdict import MAJOR_SHARE, TOGETHER_SHARE
from torchwhy.knowledge.kernels import family_of, parts_of, short_name
from torchwhy.knowledge.operators import is_view
from torchwhy.lab.lesson import Point
from torchwhy.lab.trial import Trial
from torchwhy.results.diff.comparison import Comparison
from torchwhy.wording import duration, how_many, listed, percent, times

PRODUCTS = ("aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm")
MAX_KERNELS = 5
NOTABLE_DISTORTION = 1.4
DISPATCH = f"the first {DISPATCH_NS // 1000} µs of each stretch inside an operator"


def kernels_word(trial: Trial) -> str:
    """What does the work: on a CPU, a trace shows nothing below the operators."""
    count = how_many(trial.kernel_count)
    return f"{count} {'GPU operation' if trial.on_gpu else 'working operator'}{'s' * (count != '1')}"


def shown(ms: float) -> float:
    """As `duration` rounds it, so that a reader's own arithmetic gives our result."""
    return float(f"{ms:.3g}")


def ratio(ms: float, other_ms: float) -> str:
    return times(shown(ms) / shown(other_ms))


def speed(comparison: Comparison, before: str, after: str) -> str:
    old, new = comparison.a.step_ms, comparison.b.step_ms
    step = "a step" if comparison.b.step_basis == "unprofiled" else "a profiled step"
    steps = f"It takes {duration(new)} {step} {after}, against {duration(old)} {before}"
    if comparison.verdict not in ("faster", "slower") or not comparison.ratio or not comparison.ratio_range:
        return f"{steps}, which one recording of each cannot tell from noise."
    measured = f"{ratio(old, new)} times as fast" if new < old else f"{ratio(new, old)} times as slow"
    faster = comparison.verdict == "faster"
    low, judged, high = sorted(1 / each if faster else each for each in (comparison.ratio, *comparison.ratio_range))
    interval = f"({times(low)} to {times(high)})"
    if not comparison.drift:
        return f"{steps}: {measured} {interval}."
    return (
        f"{steps}: {measured}. But work that did not change also took {percent(abs(comparison.drift - 1))} "
        f"{'more' if comparison.drift > 1 else 'less'} time {after}. If that is the machine's doing, the change itself "
        f"makes it {times(judged)} times as {'fast' if faster else 'slow'} {interval}."
    )


def legend(trial: Trial) -> str:
    """How to read a share of compute beside a verdict."""
    compute = "the time that kernels run" if trial.on_gpu else f"operator time beyond {DISPATCH}"
    return (
        f"Compute is {compute}. Another cause is the bound once it takes {percent(MAJOR_SHARE)} of the step, or all "
        f"others together {percent(TOGETHER_SHARE)}, even if compute is the largest."
    )


def regime(trial: Trial) -> str:
    explanation, step = trial.explanation, duration(trial.explanation.step_ms)
    compute, overhead = (f"{duration(trial.ms(c))} ({percent(trial.share(c))})" for c in ("compute", "overhead"))
    calls = "getting from Python to the kernels" if trial.on_gpu else f"calls: Python, and {DISPATCH}"
    if explanation.verdict == "overhead":
        work = f"The kernels run for {compute}."
        if not trial.on_gpu:
            work = "That includes some arithmetic, or all of a tiny kernel's: a trace cannot tell it from the call."
        if trial.ms("compute") > trial.ms("overhead"):
            work += f" Compute is larger, at {percent(trial.share('compute'))}, but the waste decides the verdict."
        return (
            f"Overhead-bound. Of a step of {step}, {overhead} goes to {calls}. {work} "
            "Fewer and larger calls spread the cost of calling over more work."
        )
    if explanation.verdict == "compute":
        work = "the kernels' own work" if trial.on_gpu else "long stretches of work inside operators"
        rest = f"Overhead is {overhead}, which is the most that cheaper calls could win."
        if trial.on_gpu and not trial.ms("overhead"):
            rest = "The CPU queues each kernel while the last one still runs, so cheaper calls would win nothing."
        return f"Compute-bound. Of a step of {step}, {compute} is {work}. {rest}"
    if explanation.verdict == "unknown":  # Its summary would point to options that only `run` has.
        return "This recording gives no verdict. Run the lab again when the machine is quiet."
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
    """The heaviest path through the tree, by the median call: one that was held up can outweigh all the rest."""
    rows = trial.per_step(tree=True, sort="median")
    weight = "median_device_us" if trial.on_gpu else "median_cpu_us"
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
            else "On a CPU the trace ends there: that operator's self time is both its dispatch and its kernel."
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
            "of CPU time under the profiler, which is the price of calling and recording them.",
        )


def kernels(trial: Trial) -> Iterator[Point]:
    ranked = sorted(trial.launches.by_kernel().items(), key=lambda entry: -entry[1].ms)
    entries = [
        f"{short_name(name)} ({f'{how_many(tally.calls)} calls, ' * (tally.calls >= 1.5)}{duration(tally.ms)})"
        for name, tally in ranked
    ]
    if not entries:
        return
    text = f"A step is {kernels_word(trial)}, with these times under the profiler: {listed(entries, MAX_KERNELS)}."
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

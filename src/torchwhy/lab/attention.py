"""`lab attention`: hand-written attention against each backend of scaled_dot_product_attention."""

from collections.abc import Iterator

from torchwhy.analysis.diff.fusion import ATTENTION
from torchwhy.knowledge.kernels import short_name
from torchwhy.lab import observations
from torchwhy.lab.bench import Bench, TrialFailed
from torchwhy.lab.lesson import Choices, Lesson, Point
from torchwhy.lab.trial import Trial
from torchwhy.wording import listed, percent, scaled

BACKENDS = {"math": "MATH", "flash": "FLASH_ATTENTION", "efficient": "EFFICIENT_ATTENTION", "cudnn": "CUDNN_ATTENTION"}
HEAD_WIDTH = 64


def attention(bench: Bench, choices: Choices) -> Lesson:
    batch, heads, tokens = (8, 16, 1024) if bench.machine.gpu else (1, 8, 512)
    shape = [choices.batch or batch, heads, choices.size or tokens, HEAD_WIDTH]
    dtype = choices.dtype or bench.machine.dtype
    by_hand = bench.run("by-hand", "by hand", dtype, {"shape": shape, "backend": None})
    backends, refused = [], {}
    for name, backend in BACKENDS.items():
        try:
            backends.append(bench.run(name, name, dtype, {"shape": shape, "backend": backend}))
        except TrialFailed as failure:
            refused[name] = failure.reason
    fastest = min(backends, key=lambda trial: trial.explanation.step_ms, default=None)
    points = [_by_hand(by_hand, shape, dtype), *(_backend(trial, by_hand, dtype) for trial in backends)]
    points += _refusals(refused, f"{dtype} at this shape on this GPU" if bench.machine.gpu else "a CPU")
    return Lesson(
        setup=f"causal attention over {shape[2]:,} tokens, batch {shape[0]}, {heads} heads of {HEAD_WIDTH}, in {dtype}",
        trials=[by_hand, *backends],
        subject=by_hand,
        shown=[by_hand, fastest] if fastest else [by_hand],
        answer=_answer(by_hand, fastest),
        points=points,
        next_command="lab dataloader",
    )


def _answer(by_hand: Trial, fastest: Trial | None) -> str:
    if fastest is None:
        return "No backend ran here, so there is nothing to compare."
    speed = observations.speed(fastest.against(by_hand), "by hand", "that way")
    return f"Of the backends, {fastest.title} had the shortest step. {speed}"


def _by_hand(trial: Trial, shape: list[int], dtype: str) -> Point:
    scores = scaled(shape[0] * shape[1] * shape[2] ** 2 * (4 if dtype == "fp32" else 2), "B")
    work = trial.launches.kernels
    text = f"A step is {observations.kernels_word(trial)}, which pass a score matrix of {scores} from one to the next."
    if whole := sum(tally.ms for tally in work.values()):
        products = sum(tally.ms for launch, tally in work.items() if launch.operator in observations.PRODUCTS)
        text += f" The two matrix products take {percent(products / whole)} of their time."
    if copies := [tally.ms for launch, tally in work.items() if launch.caller == "aten::clone"]:
        text += f" Copying takes {percent(sum(copies) / (whole or 1))}: masked_fill copies, and masked_fill_ does not."
    return Point("By hand", text)


def _backend(trial: Trial, by_hand: Trial, dtype: str) -> Point:
    kernels, operators = trial.launches.by_kernel(), trial.operators
    heaviest = max(kernels, key=lambda name: kernels[name].ms, default="")
    sentences = [observations.speed(trial.against(by_hand), "by hand", "this way")]
    if any("softmax" in name for name in operators):
        sentences.append(f"It is not fused: a step is {observations.kernels_word(trial)}, with a softmax of its own.")
    elif ATTENTION.search(heaviest):
        sentences.append(f"It is fused: {short_name(heaviest)} does the scores, the softmax and the sum in one call.")
    if "aten::tril" in operators:
        sentences.append("It builds the causal mask again on every call (aten::tril).")
    products = (
        trial.table(by="shape", contains="aten::bmm").columns["name"] if trial.trace.events.host.dims.any() else []
    )
    if dtype != "fp32" and any(name.startswith("aten::bmm float[") for name in products):
        sentences.append(f"It converts the {dtype} inputs to float32 first.")
    sentences.append(
        f"Its result differs from the hand-written one by {trial.facts['largest_difference']:.2g} at most."
    )
    return Point(f"The {trial.title} backend", " ".join(sentences))


def _refusals(refused: dict[str, str], where: str) -> Iterator[Point]:
    if lacking := [
        name for name, reason in refused.items() if "No available kernel" in reason or "No viable" in reason
    ]:
        yield Point("Not available", f"These backends have no kernel for {where}: {listed(lacking)}.")
    for name, reason in refused.items():
        if name not in lacking:
            yield Point(f"The {name} backend", f"It failed here. {reason}")

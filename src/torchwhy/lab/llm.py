"""`lab llm`: prefill and decode of a transformers model, with its KV cache and without."""

from collections.abc import Iterator

from torchwhy.errors import TorchwhyError
from torchwhy.lab import observations
from torchwhy.lab.bench import Bench
from torchwhy.lab.lesson import Choices, Lesson, Point
from torchwhy.lab.trial import Trial
from torchwhy.results.explanation import Generation, GenerationPhase
from torchwhy.wording import duration, percent

DEFAULT_MODEL = "distilbert/distilgpt2"


def llm(bench: Bench, choices: Choices) -> Lesson:
    model, dtype = choices.model or DEFAULT_MODEL, choices.dtype or bench.machine.dtype
    shape, tokens = [choices.batch or 1, choices.size or (512 if bench.machine.gpu else 96)], choices.tokens or 8
    options = {"model": model, "shape": shape, "tokens": tokens}
    bench.tell(f"loading {model}; transformers downloads it if it is not on this machine")
    cached = bench.run("cache", "with cache", dtype, {**options, "cached": True}, steps="found")
    plain = bench.run("no-cache", "without cache", dtype, {**options, "cached": False}, steps="found")
    ours, theirs = cached.explanation.generation, plain.explanation.generation
    if ours is None or theirs is None:
        raise TorchwhyError(f"The recording of {model} shows no generation, one pass to a token, to take apart.")
    return Lesson(
        setup=f"{model} in {dtype}, writing {tokens} tokens after a prompt of {shape[1]:,}, batch {shape[0]}",
        trials=[plain, cached],
        subject=cached,
        shown=[cached],
        answer=_answer(ours, theirs, shape[1]),
        points=list(_points(cached, plain, ours, theirs, shape[1])),
        next_command="run YOUR_SCRIPT.py",
    )


def _answer(cached: Generation, plain: Generation, prompt: int) -> str:
    if not (cached.first_token_ms and cached.token_ms and plain.token_ms):
        return "The recording ended before both the first token and the later ones were timed."
    return (
        f"The first token takes {duration(cached.first_token_ms)}: that is prefill, one pass over all {prompt:,} "
        f"tokens of the prompt. Each later one is a pass of decode, which takes {duration(cached.token_ms)} with the "
        f"cache and {duration(plain.token_ms)} without."
    )


def _points(cached: Trial, plain: Trial, ours: Generation, theirs: Generation, prompt: int) -> Iterator[Point]:
    if ours.prefill and ours.decode and ours.first_token_ms and ours.token_ms:
        each = ours.first_token_ms / prompt
        text = f"Prefill is {_bound(ours.prefill)}, and decode {_bound(ours.decode)}."
        if ours.token_ms > 2 * each:
            text += (
                f" A token of the prompt costs {duration(each)}, and a new one "
                f"{observations.ratio(ours.token_ms, each)} times that: prefill shares each call and each read of the "
                "weights among all its tokens."
            )
        yield Point("Prefill and decode", text)
    finding = next((each for each in plain.explanation.findings if each.rule == "no-kv-cache"), None)
    comparison = cached.against(plain)
    sentences = [
        *([f"Without it: {finding.evidence[0].lower()}{finding.evidence[1:]}"] if finding else []),
        observations.speed(comparison, "without", "with the cache"),
    ]
    if comparison.verdict != "faster" and theirs.decode and theirs.decode.verdict == "overhead":
        sentences.append(
            "Decode is overhead-bound even without it, so less arithmetic has little to win at this length."
        )
    yield Point("The cache", " ".join(sentences))
    if ours.tokens_per_s and theirs.tokens_per_s:
        rates = f"{ours.tokens_per_s:,.1f} tokens a second with the cache, and {theirs.tokens_per_s:,.1f} without."
        yield Point("Throughput", rates)


def _bound(phase: GenerationPhase) -> str:
    if phase.verdict == "unknown":
        return "without a verdict"
    return f"{phase.verdict}-bound ({percent(phase.ledger_ms[phase.verdict] / phase.ms)} of its time)"

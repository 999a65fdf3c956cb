"""The generation part of an explanation: latencies, throughput, and a ledger for prefill and for decode."""

import msgspec
import numpy as np

from torchwhy.analysis.causes import Cause
from torchwhy.analysis.money import cost_per_million
from torchwhy.analysis.scope import Scope, choose_steps
from torchwhy.analysis.steps import COLD_STARTUP_SHARE, step_of
from torchwhy.results import explanation as answer
from torchwhy.results.measure import NS_PER_MS, Measured, keyed, measure, rounded
from torchwhy.trace.arrays import Floats, Mask, flag, median
from torchwhy.trace.events import Events
from torchwhy.trace.passes import Passes
from torchwhy.trace.run import Request

TAIL = 0.95


def generation_of(events: Events, scope: Scope, price_per_hour: float | None) -> answer.Generation | None:
    if (passes := events.passes) is None:
        return None
    chosen = np.ones(len(passes.start), dtype=bool)
    if scope.steps is not None:
        chosen = flag(choose_steps(events, scope.steps), step_of(events.steps, (passes.start + passes.end) // 2))
    if not chosen.any():
        return None
    requests = events.run.requests if events.run and scope.steps is None else []
    # The first request pays for first calls and fresh memory, so it counts only where it is all there is.
    warm = requests[1:] if any(request.whole for request in requests[1:]) else requests
    first_ns = [ns for request in requests[1:] for ns in request.unprofiled_ns(slice(1))]
    token_ns = [ns for request in requests for ns in request.unprofiled_ns(slice(1, None))]
    if (run := events.run) and not run.requests and scope.steps is None and _steps_are_tokens(events, passes):
        token_ns = run.baseline_ns
    # The trace's passes are the chunks of a prefill, where its prompt was given in several.
    recorded = events.run.requests if events.run else []
    chunks = 1 + sum(len(request.chunk_starts_ns) for request in recorded) / max(len(recorded), 1)
    prefill = _measure(events, scope, passes, chosen & passes.prefill, [round(ns / chunks) for ns in first_ns])
    decode = _measure(events, scope, passes, chosen & ~passes.prefill, token_ns)
    first_ms, token_ms = _times(first_ns, prefill, chunks), _times(token_ns, decode)
    cold = not first_ns and prefill is not None and _is_cold(prefill)
    if not len(first_ms) and requests and requests[0].pass_ns:
        first_ms, cold = np.array(requests[0].pass_ns[:1]) / NS_PER_MS, True

    batch, prompt, tokens = _sizes(passes, chosen, warm)
    first, token = (median(times) if len(times) else None for times in (first_ms, token_ms))
    padding = [request.padding for request in warm if request.padding is not None]
    real = batch * (1 - sum(padding) / len(padding) if padding else 1)  # tokens in a pass
    decoding = rate = real * 1000 / float(token_ms.mean()) if token else None
    if first and token and tokens and not cold:
        rate = real * tokens * 1000 / (first + (tokens - 1) * float(token_ms.mean()))
    return answer.Generation(
        source=passes.source,
        basis="unprofiled" if token_ns else "profiled",
        batch=batch,
        prompt_tokens=prompt,
        new_tokens=tokens,
        first_token_ms=first,
        first_token_basis=None if first is None else "cold" if cold else "unprofiled" if first_ns else "profiled",
        first_token_count=len(first_ms),
        token_ms=token,
        token_tail_ms=float(np.sort(token_ms)[int(TAIL * len(token_ms))]) if token else None,
        token_count=len(token_ms),
        tokens_per_s=rate,
        decode_tokens_per_s=decoding,
        cost_per_million_tokens=cost_per_million(1000 / rate, price_per_hour) if price_per_hour and rate else None,
        prefill=_phase(prefill, chunks),
        decode=_phase(decode),
    )


def _steps_are_tokens(events: Events, passes: Passes) -> bool:
    return not passes.prefill.any() and abs(len(passes.start) - len(events.steps)) <= 1


def _measure(events: Events, scope: Scope, passes: Passes, rows: Mask, unprofiled_ns: list[int]) -> Measured | None:
    """One phase as a job of its own, whose steps are its passes."""
    if not rows.any():
        return None
    run = events.run and msgspec.structs.replace(
        events.run, baseline_ns=unprofiled_ns, baseline_total_ns=sum(unprofiled_ns)
    )
    return measure(events.with_steps(passes.as_steps(rows), run), Scope(device=scope.device))


def _times(unprofiled_ns: list[int], phase: Measured | None, chunks: float = 1) -> Floats:
    if unprofiled_ns:
        return np.asarray(np.divide(unprofiled_ns, NS_PER_MS))
    # Time that the trace cannot explain may be the profiler's, and would make a false latency.
    return chunks * phase.step_ms[phase.account.counted] if phase and phase.verdict != "unknown" else np.empty(0)


def _is_cold(phase: Measured) -> bool:
    return bool(phase.ledger[Cause.STARTUP] > COLD_STARTUP_SHARE * phase.ledger.sum())


def _sizes(passes: Passes, chosen: Mask, requests: list[Request]) -> tuple[float, float | None, float | None]:
    """The mean batch, and the mean tokens of a prompt and of its answer."""
    if requests:
        whole = [len(request.lengths) for request in requests if request.whole]
        batch, prompt = np.mean([(each.batch, each.encoded or each.lengths[0]) for each in requests], axis=0).tolist()
        return batch, prompt, float(np.mean(whole)) if whole else None
    prefills, decodes = chosen & passes.prefill, chosen & ~passes.prefill
    batch = float(passes.batch[decodes if decodes.any() else prefills].mean())
    # A server's passes mix requests, and a trace that begins with a token has missed its prefill.
    has_requests = passes.source == "shapes" and passes.prefill[chosen][0]
    prompt = float(passes.length[prefills].mean()) if prefills.any() else None
    return batch, prompt, float(chosen.sum() / prefills.sum()) if has_requests else None


def _phase(measured: Measured | None, chunks: float = 1) -> answer.GenerationPhase | None:
    if measured is None:
        return None
    ledger = chunks * measured.ledger
    return answer.GenerationPhase(measured.verdict, measured.summary, rounded(ledger.sum()), keyed(Cause, ledger))

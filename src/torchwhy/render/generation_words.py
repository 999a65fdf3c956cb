"""The phrases about generation that every format shares."""

from torchwhy.results.explanation import Generation
from torchwhy.wording import amount, counted, duration, percent

SMALLEST_SHARE = 0.03


def generation_sentence(generation: Generation) -> str:
    parts = [f"batch {generation.batch:.0f}"]
    parts += [f"{generation.prompt_tokens:,.0f} tokens in"] if generation.prompt_tokens else []
    parts += [f"{generation.new_tokens:,.0f} out"] if generation.new_tokens else []
    return f"Generation ({', '.join(parts)}), {generation.basis}:"


def generation_figures(generation: Generation) -> list[tuple[str, str]]:
    figures, rate = [], generation.tokens_per_s
    if generation.first_token_ms:
        basis, count = generation.first_token_basis, generation.first_token_count
        remark = "" if basis == generation.basis else f", {basis}"
        remark = ", a cold first call: later requests will be faster" if basis == "cold" else remark
        figures.append(("first token", f"{duration(generation.first_token_ms)} ({counted(count, 'request')}{remark})"))
    if generation.token_ms and generation.token_tail_ms:
        tail = counted(generation.token_count, "pass", "passes")
        tail += f", 95% within {duration(generation.token_tail_ms)}" * (generation.token_count > 2)
        figures.append(("each token", f"{duration(generation.token_ms)} ({tail})"))
    if rate and (decoding := generation.decode_tokens_per_s):
        basis_text = "while decoding" if rate == decoding else f"with prefill, {decoding:,.1f} while decoding"
        figures.append(("throughput", f"{rate:,.1f} tokens/s {basis_text}"))
    if generation.cost_per_million_tokens:
        figures.append(("cost", f"{amount(generation.cost_per_million_tokens)} per million tokens"))
    for title, phase in (("prefill", generation.prefill), ("decode", generation.decode)):
        if phase:
            ledger = sorted(phase.ledger_ms.items(), key=lambda entry: (entry[0] != phase.verdict, -entry[1]))
            parts = [f"{cause} {percent(ms / phase.ms)}" for cause, ms in ledger if ms >= SMALLEST_SHARE * phase.ms]
            verdict = "no verdict" if phase.verdict == "unknown" else f"{phase.verdict}-bound"
            figures.append((title, f"{verdict}: {', '.join(parts)}"))
    return figures

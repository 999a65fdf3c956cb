"""An explanation as Markdown, to paste into a bug report."""

import re

from torchwhy.render import words
from torchwhy.render.explanation_text import MAX_REGIONS, SMALLEST_SHARE
from torchwhy.render.generation_words import generation_figures, generation_sentence
from torchwhy.render.markdown import code, table, text
from torchwhy.render.memory_words import failure_advice, failure_sentence, holder_phrase, uses_phrases
from torchwhy.render.ranks_words import collective_phrase, communication_sentence, group_phrase
from torchwhy.results.explanation import Explanation, Generation, OutOfMemory, Ranks, UseKey
from torchwhy.results.memory import memory_sentence
from torchwhy.wording import duration, percent, ranges, size

MAX_HOLDERS = 5


def explanation_markdown(explanation: Explanation) -> str:
    def times(title: str, remark: str, rows: list[tuple[str, float, str]]) -> str:
        cells = [
            (name, duration(ms), percent(ms / explanation.step_ms), note)
            for name, ms, note in rows
            if ms >= SMALLEST_SHARE * explanation.step_ms
        ]
        return table((title, "Time", "Share", remark), cells, numeric=(1, 2)) if cells else ""

    causes = [(cause, ms, words.meaning(explanation, cause)) for cause, ms in words.largest_first(explanation)]
    hotspots = [(code(h.name), h.ms, code(words.place_phrase(h.where, h.module))) for h in explanation.hotspots]
    labels = [(code(r.name), r.ms, words.region_remark(explanation, r)) for r in explanation.regions[:MAX_REGIONS]]
    phases = ", ".join(f"{phase} {duration(ms)}" for phase, ms in explanation.phases_ms.items())
    blocks = [
        f"### {_prose(explanation.summary)}",
        _prose(words.step_sentence(explanation)),
        words.distortion_sentence(explanation),
        *_failure(explanation.out_of_memory),
        *_generation(explanation.generation),
        times("Cause", "Meaning", [(str(cause), ms, meaning) for cause, ms, meaning in causes]),
        *_ranks(explanation.ranks),
        *(_finding(explanation, position) for position in range(len(explanation.findings))),
        words.no_findings_sentence(explanation),
        *_communication(explanation),
        *_memory(explanation),
        times("Where the compute goes", "Place", hotspots),
        phases and f"By phase: {phases}.",
        *map(text, words.closing_lines(explanation)),
        times("Label", "Cause", labels),
        "\n".join(f"- Note: {_prose(note.message)}" for note in explanation.health),
    ]
    return "\n\n".join(filter(None, blocks))


def _finding(explanation: Explanation, position: int) -> str:
    finding = explanation.findings[position]
    lines = [
        code(words.place_phrase(finding.where, finding.module)),
        _prose(finding.evidence),
        f"**Try:** {_prose(finding.fix)}",
        text(words.basis_phrase(explanation, position)),
        f"Learn more: `torchwhy what {finding.rule}`",
    ]
    title = f"#### {position + 1}. {text(finding.title)}: {words.gain_phrase(explanation, finding)}"
    return f"{title}\n\n" + "\n".join(f"- {line}" for line in lines if line)


def _generation(generation: Generation | None) -> list[str]:
    if generation is None:
        return []
    figures = (f"- {title}: {text(figure)}" for title, figure in generation_figures(generation))
    return [generation_sentence(generation), "\n".join(figures)]


def _ranks(ranks: Ranks | None) -> list[str]:
    if ranks is None or not ranks.groups:
        return []
    rows = [(ranges(group.ranks, 4), duration(group.step_ms), text(group_phrase(group))) for group in ranks.groups]
    return [f"{ranks.count:,} ranks. {ranks.summary}", table(("Ranks", "Step", "Causes"), rows, numeric=(1,))]


def _communication(explanation: Explanation) -> list[str]:
    if (communication := explanation.communication) is None:
        return []
    rows = [(code(each.kind), duration(each.ms), text(collective_phrase(each))) for each in communication.collectives]
    sentence = text(communication_sentence(explanation, communication))
    return [sentence, table(("Collective", "Time", "Detail"), rows, numeric=(1,))]


def _memory(explanation: Explanation) -> list[str]:
    if (memory := explanation.memory) is None:
        return []
    held = [(code(holder_phrase(holder)), holder.bytes) for holder in memory.holders[:MAX_HOLDERS]]
    held.append(("allocated before the recording", memory.older_bytes))
    rows = [(name, size(count), percent(count / max(memory.peak_bytes, 1))) for name, count in held if count]
    return [
        memory_sentence(memory) if explanation.ledger_ms else "",  # without timings, it is the headline
        _uses(memory.uses_bytes),
        table(("Alive at the peak", "Size", "Share"), rows, numeric=(1, 2)) if memory.holders else "",
    ]


def _failure(failure: OutOfMemory | None) -> list[str]:
    if failure is None:
        return []
    variables = ", ".join(f"{code(f'{each.name} ({each.holds})')} {size(each.bytes)}" for each in failure.variables)
    lines = [
        code(words.place_phrase(failure.where, None)),
        _uses(failure.uses_bytes),
        variables and f"Held by your variables: {variables}.",
        f"**Try:** {_prose(failure_advice(failure))}",
    ]
    return [f"#### {failure_sentence(failure)}", "\n".join(f"- {line}" for line in lines if line)]


def _uses(uses: dict[UseKey, int]) -> str:
    return f"By use: {', '.join(uses_phrases(uses))}." if uses else ""


def _prose(sentence: str) -> str:
    """Our own sentences mark code with backticks."""
    parts = re.split(r"(?<!\S)`([^`]+)`([.,:;]?)(?!\S)", sentence)
    plain, quoted, stops = parts[::3], parts[1::3], parts[2::3]
    pieces = [text(plain[0])]
    for words_in_code, stop, after in zip(quoted, stops, plain[1:], strict=True):
        pieces += [code(words_in_code) + stop, text(after)]
    return " ".join(filter(None, pieces))

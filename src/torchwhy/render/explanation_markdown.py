"""An explanation as Markdown, to paste into a bug report."""

from torchwhy.render import words
from torchwhy.render.explanation_text import MAX_REGIONS, SMALLEST_SHARE
from torchwhy.render.markdown import code, table, text
from torchwhy.results.explanation import Explanation
from torchwhy.wording import duration, percent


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
        f"{text(words.step_sentence(explanation))}. {words.distortion_sentence(explanation)}".strip(),
        times("Cause", "Meaning", [(str(cause), ms, meaning) for cause, ms, meaning in causes]),
        *(_finding(explanation, position) for position in range(len(explanation.findings))),
        words.no_findings_sentence(explanation),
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


def _prose(sentence: str) -> str:
    """Our own sentences mark commands with backticks."""
    parts = sentence.split("`")
    if len(parts) % 2 == 0 or not all(part.startswith("torchwhy ") for part in parts[1::2]):
        return text(sentence)
    return " ".join(filter(None, (code(p) if n % 2 else text(p) for n, p in enumerate(parts)))).replace("` .", "`.")

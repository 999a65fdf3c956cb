"""Findings and hotspots for the terminal."""

from torchwhy.render import words
from torchwhy.render.style import Style, fit
from torchwhy.results.explanation import Explanation
from torchwhy.wording import duration, listed, percent

MAX_FINDINGS = 3
MAX_HOTSPOTS = 3
_INDENT = "   "


def findings_text(explanation: Explanation, style: Style) -> list[list[str]]:
    """Paragraphs, each a list of lines."""
    findings = explanation.findings
    # Memory is not ranked against time, and a leak must not hide behind three small gains.
    positions = [n for n, finding in enumerate(findings) if n < MAX_FINDINGS or finding.cause == "memory"]
    shown, more = [findings[n] for n in positions], [each for n, each in enumerate(findings) if n not in positions]
    paragraphs = [_finding(explanation, position, rank, style) for rank, position in enumerate(positions, 1)]
    if shown:
        rest = [f"{each.rule} ({duration(each.gain_ms)})" if each.gain_ms else each.rule for each in more]
        pointer = f"{f'Smaller: {listed(rest, 4)}. ' if rest else ''}Learn more: torchwhy what {shown[0].rule}"
        paragraphs.append(style.wrap(pointer, look="dim"))
    return [*paragraphs, style.wrap(words.no_findings_sentence(explanation)), _hotspots(explanation, style)]


def _finding(explanation: Explanation, position: int, number: int, style: Style) -> list[str]:
    finding, width = explanation.findings[position], style.prose_width
    title, gain = f"{number}. {finding.title}", words.gain_phrase(explanation, finding)
    if len(title) + len(gain) + 2 <= width:
        lines = [style.paint(title, "bold") + style.paint(gain.rjust(width - len(title)), "green")]
    else:
        lines = [
            *style.wrap(title, "", _INDENT, look="bold"),
            _INDENT + style.paint(gain, "green"),
        ]
    if place := words.place_phrase(finding.where, finding.module):
        lines.append(_INDENT + style.paint(fit(place, max(width - len(_INDENT), 20)).rstrip(), "cyan"))
    return [
        *lines,
        *style.wrap(finding.evidence, _INDENT),
        *style.wrap(finding.fix, f"{_INDENT}Try: "),
        *style.wrap(words.basis_phrase(explanation, position), _INDENT, look="dim"),
    ]


def _hotspots(explanation: Explanation, style: Style) -> list[str]:
    hotspots = explanation.hotspots[:MAX_HOTSPOTS]
    if not hotspots:
        return []
    width = min(max(len(hotspot.name) for hotspot in hotspots), max(style.width // 2 - 10, 12))
    lines = [
        f"  {fit(each.name, width)}{duration(each.ms):>9}{percent(each.ms / explanation.step_ms):>6}  "
        + style.paint(
            fit(words.place_phrase(each.where, each.module, False), max(style.width - width - 19, 8)).rstrip(), "cyan"
        )
        for each in hotspots
    ]
    return ["Where the compute goes:", *lines]

"""An explanation on one screen, the answer first."""

from torchwhy.render import words
from torchwhy.render.findings_text import findings_text
from torchwhy.render.generation_words import generation_figures, generation_sentence
from torchwhy.render.memory_text import failure_text, memory_text
from torchwhy.render.ranks_text import communication_text, ranks_text
from torchwhy.render.style import Style, bar, fit, paragraphs
from torchwhy.results.explanation import Explanation
from torchwhy.wording import counted, duration, percent

MAX_REGIONS = 5
SMALLEST_SHARE = 0.001

_COLORS = {
    "compute": "green",
    "overhead": "yellow",
    "input": "blue",
    "host": "magenta",
    "transfer": "cyan",
    "communication": "red",
    "startup": "yellow",
    "profiler": "dim",
    "unattributed": "dim",
}
_FIGURES_WIDTH = 15


def explanation_text(explanation: Explanation, style: Style) -> str:
    headline = style.wrap(explanation.summary, look="bold")
    distortion = style.wrap(words.distortion_sentence(explanation), look="dim")
    sections = [
        failure_text(explanation.out_of_memory, style),
        headline + style.wrap(words.step_sentence(explanation)) + distortion,
        _ledger(explanation, style),
        _generation(explanation, style),
        ranks_text(explanation, style),
        *findings_text(explanation, style),
        communication_text(explanation, style),
        memory_text(explanation, style),
        _phases(explanation, style)
        + [line for text in words.closing_lines(explanation) for line in style.wrap(text, "", "  ")],
        _regions(explanation, style),
        [line for note in explanation.health for line in style.wrap(note.message, "Note: ", look="dim")],
    ]
    return paragraphs(sections)


def _figures(explanation: Explanation, ms: float) -> str:
    return f"{duration(ms):>9}{percent(ms / explanation.step_ms):>6}"


def _ledger(explanation: Explanation, style: Style) -> list[str]:
    rows = [row for row in words.largest_first(explanation) if row[1] >= SMALLEST_SHARE * explanation.step_ms]
    name_width = max((len(cause) for cause, _ in rows), default=0) + 2
    room = style.width - 2 - name_width - _FIGURES_WIDTH
    remark_width = max((len(words.meaning(explanation, cause)) + 2 for cause, _ in rows), default=0)
    has_remarks = room - remark_width >= 8
    bar_width = max(4, min(30, room - remark_width * has_remarks))
    return [
        f"  {cause:<{name_width}}{style.paint(bar(ms / explanation.step_ms, bar_width), _COLORS[cause])}"
        f"{_figures(explanation, ms)}  {style.paint(words.meaning(explanation, cause) * has_remarks, 'dim')}"
        for cause, ms in rows
    ]


def _generation(explanation: Explanation, style: Style) -> list[str]:
    if (generation := explanation.generation) is None:
        return []
    figures = [line for title, text in generation_figures(generation) for line in style.wrap(text, f"  {title:<13}")]
    return style.wrap(generation_sentence(generation)) + figures


def _phases(explanation: Explanation, style: Style) -> list[str]:
    phases = [
        f"{phase} {duration(ms)} ({percent(ms / explanation.step_ms)})"
        for phase, ms in explanation.phases_ms.items()
        if ms >= SMALLEST_SHARE * explanation.step_ms
    ]
    return style.list_of(phases, "By phase: ")


def _regions(explanation: Explanation, style: Style) -> list[str]:
    shown = explanation.regions[:MAX_REGIONS]
    if not shown:
        return []
    remarks = [words.region_remark(explanation, region) for region in shown]
    room = style.width - 4 - _FIGURES_WIDTH
    has_remarks = room - max(map(len, remarks)) >= 16
    width = min(max(len(region.name) for region in shown), max(10, room - max(map(len, remarks)) * has_remarks))
    lines = [
        f"  {fit(region.name, width)}{_figures(explanation, region.ms)}  {style.paint(remark * has_remarks, 'dim')}"
        for region, remark in zip(shown, remarks, strict=True)
    ]
    if more := len(explanation.regions) - len(shown):
        lines.append(style.paint(f"  and {counted(more, 'smaller label')}", "dim"))
    return ["By label, each with the labels inside it:", *lines]

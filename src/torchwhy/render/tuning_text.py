"""The answer of `tune` for the terminal, the speed-up first."""

from torchwhy.render import tuning_words as words
from torchwhy.render.style import Style, fit, paragraphs
from torchwhy.render.words import place_phrase
from torchwhy.results.tuning import Change, Edit, Fit, Tuning
from torchwhy.wording import counted, printable

MAX_OPTIONS = 12
MAX_FINDINGS = 3
_INDENT = "   "
_SIGNS = {"-": "red", "+": "green", " ": "dim"}


def tuning_text(tuning: Tuning, style: Style) -> str:
    headline = style.wrap(tuning.summary, look="bold")
    apart = [line for change in tuning.set_apart for line in _change("-", change, style)]
    sections = [
        headline + style.wrap(words.step_sentence(tuning)) + style.wrap(words.money_sentence(tuning)),
        *(_change(f"{number}.", change, style) for number, change in enumerate(tuning.changes, 1)),
        apart and [f"{words.APART_HEADING}:", *apart, *style.wrap(words.APART_HINT, look="dim")],
        _fit(tuning.fit, bool(tuning.changes), style) if tuning.fit else [],
        _rejected(tuning, style) + style.wrap(words.not_tried_sentence(tuning)),
        _findings(tuning, style),
        [line for note in tuning.notes for line in style.wrap(note, "Note: ", look="dim")],
    ]
    return paragraphs(sections)


def _change(bullet: str, change: Change, style: Style) -> list[str]:
    title = f"{bullet:<3}{change.title}"
    return [
        style.paint(title, "bold") + style.paint(f"  {words.speedup(change.speedup)}", "green"),
        *(_edits(change.edits, style) or style.wrap(change.fix, _INDENT)),
        *style.wrap(" ".join(words.remarks(change)), _INDENT),
    ]


def _edits(edits: list[Edit], style: Style) -> list[str]:
    lines = []
    for edit in edits:
        lines.append(_INDENT + style.paint(printable(f"{edit.file}:{edit.line}"), "cyan"))
        lines += [
            _INDENT + style.paint(f"{sign} {printable(text)}", _SIGNS[sign]) for sign, text in words.edit_lines(edit)
        ]
    return lines


def _fit(result: Fit, with_summary: bool, style: Style) -> list[str]:
    head, rows = words.fit_table(result)
    shown = [row for number, row in enumerate(rows) if number < MAX_OPTIONS or row[-1] == "best"]
    widths = [max(len(row[column]) for row in [head, *shown]) for column in range(len(head) - 1)]
    room = max(style.width - sum(widths) - 2 * len(widths) - 2, 16)

    def line(row: list[str]) -> str:
        figures = (printable(cell).rjust(width) for cell, width in zip(row[1:], widths[1:], strict=False))
        text = "  " + "  ".join([fit(row[0], widths[0]), *figures, fit(row[-1], room)]).rstrip()
        return style.paint(text, "green") if row[-1] == "best" else text

    more = [f"  and {counted(len(rows) - len(shown), 'more option')} in the report"] if len(shown) < len(rows) else []
    return [
        *style.wrap(f"Searched for {result.goal}:"),
        style.paint(line(head), "dim"),
        *map(line, shown),
        *more,
        *(style.wrap(result.summary, look="bold") if with_summary else []),
        *_edits(result.edits, style),
        *(line for text in result.advice for line in style.wrap(text)),
    ]


def _rejected(tuning: Tuning, style: Style) -> list[str]:
    width = max((len(each.title) for each in tuning.rejected), default=0)
    lines = [
        line for each in tuning.rejected for line in style.wrap(words.rejection(each), f"  {each.title:<{width}}  ")
    ]
    return lines and ["Tried and not kept:", *lines]


def _findings(tuning: Tuning, style: Style) -> list[str]:
    lines = []
    for finding in tuning.findings_left[:MAX_FINDINGS]:
        place = place_phrase(finding.where, None, with_source=False)
        lines += style.wrap(
            f"{finding.title}{f' ({place})' if place else ''}: torchwhy what {finding.rule}", "  ", "    "
        )
    return lines and ["Still in the profile:", *lines]

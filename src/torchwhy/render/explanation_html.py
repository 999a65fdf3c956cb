"""An explanation as an HTML fragment, for notebooks. It takes its colours from the page around it."""

from html import escape

from torchwhy.render import words
from torchwhy.render.explanation_text import MAX_REGIONS
from torchwhy.results.explanation import Explanation
from torchwhy.wording import duration, percent, printable


def explanation_html(explanation: Explanation) -> str:
    groups: dict[str, list[tuple[str, float, str]]] = {
        "Cause": [(cause, ms, words.meaning(explanation, cause)) for cause, ms in words.largest_first(explanation)],
        "Phase": [(phase, ms, "") for phase, ms in explanation.phases_ms.items()],
        "Hotspot": [(h.name, h.ms, words.place_phrase(h.where, h.module)) for h in explanation.hotspots],
        "Label": [(r.name, r.ms, words.region_remark(explanation, r)) for r in explanation.regions[:MAX_REGIONS]],
    }
    rows = "".join(
        f'<tr><th colspan="5" style="text-align:left">{title}</th></tr>'
        + "".join(_row(name, ms, ms / explanation.step_ms, remark) for name, ms, remark in entries)
        for title, entries in groups.items()
        if entries
    )
    findings = "".join(
        f"<li><strong>{_text(finding.title)}</strong>: {words.gain_phrase(explanation, finding)}<br>"
        f"<code>{_text(words.place_phrase(finding.where, finding.module))}</code><br>{_text(finding.evidence)}<br>"
        f"Try: {_text(finding.fix)}<br><small>{_text(words.basis_phrase(explanation, position))}</small></li>"
        for position, finding in enumerate(explanation.findings)
    )
    closing = "<br>".join(map(_text, [words.no_findings_sentence(explanation), *words.closing_lines(explanation)]))
    notes = "".join(f"<li>{_text(note.message)}</li>" for note in explanation.health)
    return (
        f"<div><p><strong>{_text(explanation.summary)}</strong><br>{_text(words.step_sentence(explanation))}"
        f"<br>{words.distortion_sentence(explanation)}</p>"
        f'<table>{rows}</table><ol>{findings}</ol><p>{closing}</p><ul style="opacity:.7">{notes}</ul></div>'
    )


def _row(name: str, ms: float, share: float, remark: str) -> str:
    return (
        f'<tr><td style="text-align:left">{_text(name)}</td>'
        f'<td style="width:14em"><div style="background:#4477aa;height:.9em;width:{share:.1%}"></div></td>'
        f'<td style="text-align:right">{duration(ms)}</td><td style="text-align:right">{percent(share)}</td>'
        f'<td style="text-align:left;opacity:.7">{_text(remark)}</td></tr>'
    )


def _text(text: str) -> str:
    return escape(printable(text))

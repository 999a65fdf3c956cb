"""The report as one HTML page."""

import re

from markupsafe import Markup

from torchwhy.knowledge.glossary import TERMS
from torchwhy.render import generation_words, memory_words, payload, ranks_words, report_plots, scripts, words
from torchwhy.render.explanation_text import SMALLEST_SHARE
from torchwhy.render.page import TEMPLATES, render_page
from torchwhy.results.explanation import Explanation
from torchwhy.results.memory import memory_sentence
from torchwhy.results.report.contents import Contents
from torchwhy.rules.catalogue import MEMORY_RULES, RULES

_LOOKS = {
    "code": "your code",
    "function": "your code",
    "module": "module",
    "label": "annotation",
    "operator": "operator",
    "call": "runtime call",
    "sync": "wait for the GPU",
    "kernel": "kernel",
}
# PyTorch names a trace after the host that wrote it.
_TRACE_FILE = re.compile(r"[^\s,]*\.(?:json|trace|pickle|pkl)(?:\.\w+)*\b", re.IGNORECASE)


def report_html(explanation: Explanation, contents: Contents | None) -> str:
    """Without contents, the page is the first screen alone."""
    rules, timed = [*RULES.values(), *MEMORY_RULES.values()], contents if contents and contents.timeline else None
    return render_page(
        "report.html",
        e=explanation,
        report=contents,
        timed=bool(timed),
        notes=[_TRACE_FILE.sub("(a file)", note.message) for note in explanation.health],
        lessons={rule.name: {"Why it costs": rule.why, "When to ignore it": rule.ignore} for rule in rules},
        words=words,
        memory_words=memory_words,
        generation_words=generation_words,
        memory_sentence=memory_sentence,
        ranks_words=ranks_words,
        plots=report_plots,
        terms=TERMS,
        looks=_LOOKS,
        smallest_share=SMALLEST_SHARE,
        **(_interactive(timed) if timed else {}),
    )


def _interactive(contents: Contents) -> dict[str, Markup]:
    script = scripts.linked(TEMPLATES / "report" / "main.js")
    figures = {key: getattr(contents, key) for key in ("timeline", "ranks", "evidence", "tables", "flames")}
    return {
        "script": Markup(script),
        "script_digest": Markup(scripts.digest(script)),
        "payload": Markup(payload.pack(figures)),
    }

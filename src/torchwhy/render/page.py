"""The shell of every HTML page: one file that needs no network, in which all values are escaped."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from torchwhy import wording
from torchwhy.render.plot import Axis, Series

TEMPLATES = Path(__file__).with_name("templates")


def render_page(template: str, **values: Any) -> str:
    """`template` is a file in `templates/` that extends `base.html`."""
    return _environment().get_template(template).render(values)


def framed(page: str, height: int = 720) -> str:
    """A page for a notebook. The sandbox keeps its styles and scripts apart from the notebook's."""
    style = f"width:100%;height:{height}px;border:1px solid #8884;border-radius:8px"
    quoted = page.replace("&", "&amp;").replace('"', "&quot;")
    return f'<iframe title="torchwhy" sandbox="allow-scripts" style="{style}" srcdoc="{quoted}"></iframe>'


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # a template is rendered once, so compiling it is most of its cost
        finalize=_shown,
    )
    for name in ("duration", "percent", "counted", "scaled", "size", "ranges"):
        environment.filters[name] = getattr(wording, name)
    environment.filters["prose"] = _prose
    environment.globals.update(stylesheet=_stylesheet, Axis=Axis, Series=Series)
    return environment


def _shown(value: object) -> object:
    return wording.printable(value) if type(value) is str else "" if value is None else value


def _prose(sentence: str) -> Markup:
    """Our sentences mark commands with backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(wording.printable(sentence)))))


def _stylesheet(name: str) -> Markup:
    return Markup((TEMPLATES / name).read_text(encoding="utf-8"))

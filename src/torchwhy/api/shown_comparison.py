"""A comparison that shows itself: as text when printed, as HTML in a notebook."""

from torchwhy.api.shown import Shown
from torchwhy.render.comparison_text import comparison_text
from torchwhy.render.style import Style
from torchwhy.results.diff import comparison


class Comparison(comparison.Comparison, Shown, frozen=True, kw_only=True):
    """What changed from A to B. Its attributes are the keys of `diff --json`."""

    def to_markdown(self) -> str:
        from torchwhy.render.comparison_markdown import comparison_markdown

        return comparison_markdown(self)

    def to_html(self) -> str:
        from torchwhy.render.comparison_html import comparison_html

        return comparison_html(self)

    def __repr__(self) -> str:
        return comparison_text(self, Style())

    def _repr_html_(self) -> str:
        from torchwhy.render.page import framed

        return framed(self.to_html())

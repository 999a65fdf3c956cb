"""A comparison as one offline page."""

from torchwhy.render import comparison_words as words
from torchwhy.render.page import render_page
from torchwhy.results.diff.comparison import Comparison
from torchwhy.wording import how_many

MAX_ROWS = 12


def comparison_html(comparison: Comparison) -> str:
    splits = list(words.splits(comparison, MAX_ROWS))
    return render_page(
        "diff.html",
        c=comparison,
        words=words,
        splits=splits,
        widest_ms=max((abs(change.change_ms) for _, changes in splits for change in changes), default=0) or 1,
        how_many=how_many,
        most=MAX_ROWS,
    )

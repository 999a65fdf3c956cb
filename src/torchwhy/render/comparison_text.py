"""A comparison for the terminal: what makes the sides unlike, then the verdict, then where it comes from."""

from torchwhy.render import comparison_words as words
from torchwhy.render.grid import LEAST_NAME_WIDTH
from torchwhy.render.style import Style, fit, paragraphs
from torchwhy.results.diff.comparison import Comparison

MAX_ROWS = 4
MAX_KERNELS = 3
_COLUMN = 11
_LOOKS = {"faster": "green", "slower": "red", "Fixed": "green", "New": "red"}


def comparison_text(comparison: Comparison, style: Style, rows: int = MAX_ROWS) -> str:
    def wrapped(texts: list[str], look: str | None = None, first: str = "", rest: str | None = None) -> list[str]:
        return [line for text in texts for line in style.wrap(text, first, rest, look)]

    width = style.prose_width
    headline = wrapped([comparison.summary], _LOOKS.get(comparison.verdict))
    sides = [
        line
        for name, side in (("A", comparison.a), ("B", comparison.b))
        for line in style.wrap(f"{words.side_sentence(side)}: {side.name}", f"  {name}  ")
    ]
    blame = comparison.blame
    findings = [
        line
        for state, finding, about in words.finding_lines(comparison)
        for line in wrapped([f"{finding.title} ({about})"], _LOOKS[state], f"{state}:".ljust(7))
    ]
    sections = [
        wrapped([note.message for note in comparison.differences], "yellow", "! "),
        [style.paint(line, "bold") for line in headline] + sides,
        [*wrapped([words.blame_sentence(comparison)]), style.paint(f"  {fit(blame.name, width - 2)}".rstrip(), "cyan")]
        if blame
        else [],
        wrapped(comparison.remarks),
        *_tables(comparison, style, rows),
        findings + wrapped([words.remaining_sentence(comparison)]),
        wrapped([words.memory_sentence(comparison), *words.kernel_sentences(comparison, MAX_KERNELS)], rest="  "),
        wrapped([note.message for note in comparison.health], "dim", "Note: "),
    ]
    return paragraphs(sections)


def _tables(comparison: Comparison, style: Style, most: int) -> list[list[str]]:
    tables = {
        f"By {title}": [[change.name, *words.figures(change)] for change in changes]
        for title, changes in words.splits(comparison, most)
    }
    tables["At the memory peak"] = words.holder_rows(comparison, most)
    longest = max((len(name) for title, rows in tables.items() for name in (title, *(row[0] for row in rows))))
    first = 0 if style.prose_width - 3 * _COLUMN >= LEAST_NAME_WIDTH else 1  # A follows from B and the change.
    width = max(min(longest + 2, style.prose_width - (3 - first) * _COLUMN), LEAST_NAME_WIDTH)

    def line(name: str, *cells: str) -> str:
        return fit(name, width) + "".join(cell.rjust(_COLUMN) for cell in cells[first:])

    return [
        [style.paint(line(title, "A", "B", "Change"), "bold"), *(line(f"  {name}", *cells) for name, *cells in rows)]
        for title, rows in tables.items()
        if rows
    ]

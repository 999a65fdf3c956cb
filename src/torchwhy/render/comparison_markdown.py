"""A comparison as Markdown, for a pull request or a CI summary."""

from torchwhy.render import comparison_words as words
from torchwhy.render.markdown import code, table, text
from torchwhy.results.diff.comparison import Comparison

MAX_ROWS = 6


def comparison_markdown(comparison: Comparison) -> str:
    def bullets(items: list[str]) -> str:
        return "\n".join(f"- {item}" for item in items if item)

    blame = comparison.blame
    findings = [
        f"**{state}:** {text(finding.title)} ({text(about)})"
        for state, finding, about in words.finding_lines(comparison)
    ]
    closing = [
        words.remaining_sentence(comparison),
        words.memory_sentence(comparison),
        *words.kernel_sentences(comparison, MAX_ROWS),
    ]
    holders = [[code(name), *cells] for name, *cells in words.holder_rows(comparison, MAX_ROWS)]
    sides = (("A", comparison.a), ("B", comparison.b))
    sections = [
        *(f"> {text(note.message)}" for note in comparison.differences),
        f"### {text(comparison.summary)}",
        bullets([f"**{name}** {code(side.name)}: {text(words.side_sentence(side))}" for name, side in sides]),
        f"{text(words.blame_sentence(comparison))} {code(blame.name)}" if blame else "",
        *map(text, comparison.remarks),
        *(
            table(
                [f"By {title}", "A", "B", "Change"],
                [[code(change.name), *words.figures(change)] for change in changes],
                numeric=(1, 2, 3),
            )
            for title, changes in words.splits(comparison, MAX_ROWS)
        ),
        table(["At the memory peak", "A", "B", "Change"], holders, numeric=(1, 2, 3)) if holders else "",
        bullets([*findings, *map(text, closing)]),
        *(f"Note: {text(note.message)}" for note in comparison.health),
    ]
    return "\n\n".join(filter(None, sections))

"""Memory for the terminal: the peak and what holds it, and what a job held when it ran out."""

from torchwhy.render import words
from torchwhy.render.memory_words import failure_advice, failure_sentence, holder_phrase, uses_phrases
from torchwhy.render.style import Style, bar, fit
from torchwhy.results.explanation import Explanation, Memory, OutOfMemory
from torchwhy.results.memory import memory_sentence
from torchwhy.results.table import Table
from torchwhy.wording import counted, percent, size

NOTABLE_BYTES = 16 << 20  # below this nobody asks what holds the memory
SMALLEST_SHARE, NOTABLE_SHARE = 0.01, 0.05
DEFAULT_ROWS = 25

_TEXT_COLUMNS = [("Use", "use", 15), ("Operator", "operator", 24), ("Line", "name", 60), ("Module", "module", 40)]
_HEIGHTS = "▁▂▃▄▅▆▇█"


def memory_text(explanation: Explanation, style: Style) -> list[str]:
    """With no timings, memory is the whole answer: its sentence is the headline, and it gets more room."""
    memory, alone = explanation.memory, not explanation.ledger_ms
    if memory is None:
        return []
    grows = any(finding.bytes_per_step for finding in explanation.findings)
    lines = [] if alone else style.wrap(memory_sentence(memory) + " Later steps will need more." * grows)
    if not alone and memory.peak_bytes < NOTABLE_BYTES:
        return lines
    lines += style.list_of(uses_phrases(memory.uses_bytes), "  ")
    if alone and len(memory.over_time.allocated_bytes) > 1:
        lines += [f"Over time:  {style.paint(_curve(memory, style.width - 12), 'blue')}", "", "Alive at the peak:"]
    elif alone:
        lines.append("Alive at the dump (the snapshot has no history, so an earlier peak may have been higher):")
    return lines + (_holders(memory, 8, SMALLEST_SHARE, style) if alone else _holders(memory, 3, NOTABLE_SHARE, style))


def _curve(memory: Memory, width: int) -> str:
    levels = memory.over_time.allocated_bytes
    count = max(1, min(width, max(len(levels), 40)))
    edges = [column * len(levels) // count for column in range(count + 1)]
    tops = (max(levels[edges[n] : max(edges[n + 1], edges[n] + 1)]) for n in range(count))
    return "".join(_HEIGHTS[min(max(round(7 * top / max(memory.peak_bytes, 1)), 0), 7)] for top in tops)


def _holders(memory: Memory, most: int, least: float, style: Style) -> list[str]:
    rows = [(holder.bytes, holder_phrase(holder)) for holder in memory.holders]
    if not memory.uses_bytes and rows and rows[0][0] >= least * memory.peak_bytes:
        rows.append((memory.older_bytes, "allocated before the recording"))
    rows = [row for row in sorted(rows, reverse=True) if row[0] >= max(least * memory.peak_bytes, 1)]
    return [
        f"{size(held):>11}{percent(held / memory.peak_bytes):>6}  "
        + style.paint(fit(text, max(style.width - 19, 20)).rstrip(), "cyan")
        for held, text in rows[:most]
    ]


def failure_text(failure: OutOfMemory | None, style: Style) -> list[str]:
    if failure is None:
        return []
    lines = style.wrap(failure_sentence(failure), look="red")
    if place := words.place_phrase(failure.where, None):
        lines.append(f"  {style.paint(fit(place, max(style.width - 2, 20)).rstrip(), 'cyan')}")
    held = max(failure.allocated_bytes, 1)
    lines += [
        f"  {use.replace('_', ' '):<17}{style.paint(bar(min(count / held, 1), 20), 'blue')}{size(count):>11}"
        for use, count in sorted(failure.uses_bytes.items(), key=lambda entry: -entry[1])
        if count >= SMALLEST_SHARE * held
    ]
    variables = [each for each in failure.variables if each.bytes >= SMALLEST_SHARE * held]
    lines += ["Held by your variables:"] * bool(variables)
    lines += [
        f"{size(each.bytes):>11}  {fit(f'{each.name} ({each.holds})', max(style.width - 13, 20))}" for each in variables
    ]
    return [line.rstrip() for line in lines] + style.wrap(failure_advice(failure), "Try: ")


def memory_table_text(table: Table, style: Style, limit: int | None) -> str:
    count = len(table.columns["name"])
    shown = count if limit == 0 else min(limit or DEFAULT_ROWS, count)
    columns = {key: column[:shown] for key, column in table.columns.items()}
    figures = zip(columns["bytes"], columns["share"], columns["blocks"], strict=True)
    lines = [f"{'Size':>9}{'%':>6}{'Blocks':>8}"]
    lines += [
        f"{size(held):>9}{percent(share):>6}{f'{blocks:,}' if blocks else '-':>8}" for held, share, blocks in figures
    ]
    for title, key, widest in _TEXT_COLUMNS:
        cells = [title, *(text or "-" for text in columns[key])]
        width = min(max(map(len, cells)), widest, style.width - len(lines[0]) - 2)
        if any(columns[key]) and width >= len(title):
            lines = [f"{line}  {fit(cell, width)}" for line, cell in zip(lines, cells, strict=True)]
    rows = f"The top {shown} of {count:,} rows (--limit 0 shows all)" if shown < count else counted(count, "row")
    footer = style.wrap(
        f"{rows}: what is alive at the peak, by where it was allocated. "
        "What the backward pass allocates counts for the line that ran its forward operator."
    )
    body = [style.paint(lines[0].rstrip(), "bold"), *(line.rstrip() for line in lines[1:])]
    return "\n".join([*body, "", *(style.paint(line, "dim") for line in footer)])

"""Names beside columns of figures, fitted to the terminal."""

from collections.abc import Mapping, Sequence

from torchwhy.render.style import Style, fit

LEAST_NAME_WIDTH = 14

Column = list[str]  # its title, then its cells


def fitting(columns: Mapping[str, Column], room: int, spare: Sequence[str]) -> dict[str, Column]:
    """The columns, less as many of the spare ones, in their order, as it takes to fit."""
    kept = dict(columns)
    for key in spare:
        if sum(map(_width, kept.values())) > room:
            kept.pop(key, None)
    return kept


def grid(names: Column, columns: Mapping[str, Column], style: Style) -> list[str]:
    widths = list(map(_width, columns.values()))
    width = min(max(map(len, names)), max(style.width - sum(widths), LEAST_NAME_WIDTH))
    head, *body = (
        fit(name, width) + "".join(map(str.rjust, cells, widths))
        for name, *cells in zip(names, *columns.values(), strict=True)
    )
    return [style.paint(head, "bold"), *body]


def _width(column: Column) -> int:
    return max(map(len, column)) + 2

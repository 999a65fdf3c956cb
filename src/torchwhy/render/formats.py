"""Answers for programs: JSON, CSV and collapsed stacks."""

import csv
import io
from typing import Any

import msgspec

from torchwhy.results.efficiency import EfficiencyTable
from torchwhy.results.explanation import Explanation
from torchwhy.results.table import Table
from torchwhy.wording import printable


def to_json(value: object) -> str:
    text = msgspec.json.format(msgspec.json.encode(value), indent=2).decode()
    if text.isascii():
        return text
    import json  # it alone can write ASCII, which survives every terminal and code page

    return json.dumps(json.loads(text), indent=2)


def explanation_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Explanation)}


def table_json(table: Table | EfficiencyTable, limit: int | None = None) -> str:
    about = {key: value for key, value in msgspec.structs.asdict(table).items() if key != "columns"}
    rows = [dict(zip(table.columns, row, strict=True)) for row in _rows(table.columns, limit)]
    return to_json({"format": 1, **about, "rows": rows})


def table_csv(columns: dict[str, list[Any]], limit: int | None = None) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(map(_spreadsheet_cell, row) for row in _rows(columns, limit))
    return out.getvalue().removesuffix("\n")


def collapsed_stacks(tree: Table) -> str:
    """One line per chain with its self time in nanoseconds, as flamegraph.pl and speedscope read them."""
    on_cpu = "cpu" in tree.sort or not tree.self_device_us
    weights = tree.columns["self_cpu_us" if on_cpu else "self_device_us"]
    chain: list[str] = []
    lines = []
    for name, depth, us in zip(tree.columns["name"], tree.columns["depth"], weights, strict=True):
        chain[depth:] = [printable(name).replace(";", ",")]
        if ns := round(us * 1000):
            lines.append(f"{';'.join(chain)} {ns}")
    return "\n".join(lines)


def _rows(columns: dict[str, list[Any]], limit: int | None) -> "zip[tuple[Any, ...]]":
    return zip(*(column[: limit or None] for column in columns.values()), strict=True)


def _spreadsheet_cell(value: object) -> object:
    if not isinstance(value, str):
        return round(value, 6) if isinstance(value, float) else value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

"""The efficiency table for the terminal."""

from torchwhy.render.grid import LEAST_NAME_WIDTH, fitting, grid
from torchwhy.render.style import Style
from torchwhy.render.table_text import DEFAULT_ROWS
from torchwhy.results.efficiency import EfficiencyTable
from torchwhy.wording import duration, percent, scaled


def efficiency_text(table: EfficiencyTable, style: Style, limit: int | None = None) -> str:
    rows = [dict(zip(table.columns, row, strict=True)) for row in zip(*table.columns.values(), strict=True)]
    shown = rows[: DEFAULT_ROWS if limit is None else limit or None]
    if not shown:
        return "No operator in this trace has a known cost."

    def of_peak(row: dict[str, float | None]) -> str:
        share = max(filter(None, (row["share_of_peak_rate"], row["share_of_peak_bandwidth"])), default=None)
        return "" if share is None else percent(share)

    cells = {
        "Calls": [f"{row['calls']:,}" for row in shown],
        "Time": [duration(row["time_us"] / 1000) for row in shown],
        "FLOP/s": [scaled(row["tflops_per_s"] * 1e12, "").strip() for row in shown],
        "Bytes/s": [scaled(row["gb_per_s"] * 1e9, "").strip() for row in shown],
        "Of peak": [of_peak(row) for row in shown],
        "Bound by": [row["bound"] or "" for row in shown],
    }
    columns = {title: [title, *column] for title, column in cells.items() if any(column)}
    kept = fitting(columns, style.width - LEAST_NAME_WIDTH, ["Calls", "Bytes/s", "Bound by", "Of peak"])
    lines = grid(["Operator", *(f"{row['name']} {row['inputs']}" for row in shown)], kept, style)
    footer = [
        f"{len(shown)} of {len(rows):,} rows, by time on {table.device}. Bytes are the least that must move; "
        "data that stays in a cache can pass the peak."
    ]
    if "Bound by" not in columns:
        footer.append(
            "Its peaks are not known: `torchwhy peak` measures this machine's, for --peak-tflops and --peak-bandwidth."
        )
    return "\n".join([*lines, "", *(line for text in footer for line in style.wrap(text, look="dim"))])

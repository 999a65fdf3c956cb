"""A table for the terminal. Columns that do not fit are dropped, the least useful first."""

from torchwhy.knowledge.kernels import short_name
from torchwhy.render.grid import LEAST_NAME_WIDTH, fitting, grid
from torchwhy.render.memory_text import memory_table_text
from torchwhy.render.style import Style
from torchwhy.results.table import Table
from torchwhy.wording import counted, duration, percent

DEFAULT_ROWS = 25
DEFAULT_TREE_ROWS = 60
MIN_NAME_WIDTH = 30

_TITLES = {
    "calls": "Calls",
    "self_cpu_us": "Self CPU",
    "self_cpu_share": "%",
    "cpu_total_us": "CPU total",
    "self_device_us": "Self GPU",
    "self_device_share": "%",
    "device_total_us": "GPU total",
    "median_cpu_us": "Median",
    "max_cpu_us": "Worst",
    "median_device_us": "Median",
    "max_device_us": "Worst",
}


def table_text(table: Table, style: Style, limit: int | None = None) -> str:
    """`limit` is the number of rows to show: None for a screenful, 0 for all."""
    count = len(table.columns["name"])
    if not count:
        return "No row matches."
    if table.by == "memory":
        return memory_table_text(table, style, limit)
    rows = _shown_rows(table, limit)
    depths = table.columns.get("depth")
    shorten = short_name if table.by in ("operator", "kernel") else str
    names = [("  " * min(depths[row], 30) if depths else "") + shorten(table.columns["name"][row]) for row in rows]
    side = "cpu" if "cpu" in table.sort or not table.self_device_us else "device"
    cells = {key: [_TITLES[key], *(_cell(key, table.columns[key][row]) for row in rows)] for key in _keys(table, side)}
    other = "cpu" if side == "device" else "device"
    spare = [f"self_{other}_share", f"median_{side}_us", f"max_{side}_us", f"{other}_total_us", f"self_{other}_us"]
    wanted = min(max(len(table.by), *map(len, names)), MIN_NAME_WIDTH + 20 * bool(depths))
    cells = fitting(cells, style.width - wanted, spare)
    unsorted = f"self_{side}_us" if "total" in table.sort else f"{side}_total_us"
    cells = fitting(cells, style.width - LEAST_NAME_WIDTH, [f"self_{side}_share", unsorted])
    footer = [line for text in _footer(table, side, len(rows), list(cells)) for line in style.wrap(text, look="dim")]
    return "\n".join([*grid([table.by.capitalize(), *names], cells, style), "", *footer])


def _keys(table: Table, side: str) -> list[str]:
    if table.by == "kernel" and "depth" not in table.columns:
        return ["calls", "self_device_us", "self_device_share", "median_device_us", "max_device_us"]
    sums = [key for key in list(_TITLES)[:7] if table.self_device_us or "device" not in key]
    return [*sums, f"median_{side}_us", f"max_{side}_us"]


def _cell(key: str, value: float) -> str:
    if key == "calls":
        return f"{value:,}"
    if not value:
        return "-"
    return percent(value) if key.endswith("share") else duration(value / 1000)


def _shown_rows(table: Table, limit: int | None) -> list[int]:
    rows = range(len(table.columns["name"]))
    if limit == 0:
        return list(rows)
    if "depth" not in table.columns:
        return list(rows[: limit or DEFAULT_ROWS])
    # A parent never takes less than its child and comes first, so the heaviest rows are still a tree.
    on_cpu = "cpu" in table.sort or not table.self_device_us
    weight = table.columns["cpu_total_us" if on_cpu else "device_total_us"]
    return sorted(sorted(rows, key=lambda row: -weight[row])[: limit or DEFAULT_TREE_ROWS])


def _footer(table: Table, side: str, shown: int, columns: list[str]) -> list[str]:
    count = len(table.columns["name"])
    sums = [("CPU", table.self_cpu_us), ("GPU", table.self_device_us)]
    lines = [
        f"{f'The top {shown} of {count:,} rows (--limit 0 shows all)' if shown < count else counted(count, 'row')}"
        f", sorted by {table.sort}. All self time: "
        + ", ".join(f"{name} {duration(us / 1000)}" for name, us in sums if us)
        + "."
    ]
    if "self_cpu_us" in columns or "device_total_us" in columns:
        lines.append("Self time leaves out the calls made inside a row; total includes them.")
    if table.by in ("module", "function", "line"):
        lines.append(f"Backward work counts for the {table.by} that ran its forward operator.")
    if f"max_{side}_us" in columns:
        lines.append(f"Median and worst are the total {'CPU' if side == 'cpu' else 'GPU'} time of one call.")
    return lines

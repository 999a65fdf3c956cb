"""The work of `report`, free of Typer so that the plain command starts quickly."""

from pathlib import Path
from typing import Any

from torchwhy.api.report import report
from torchwhy.cli import output
from torchwhy.wording import printable, scaled


def write_report(path: Path, file: str | Path | None, **options: Any) -> None:
    announce(report(path, **options).save(file), "Open it in a browser.")


def announce(written: Path, then: str) -> None:
    if written.is_file() and not written.is_relative_to("/dev"):  # standard output may be the file itself
        output.show(f"Wrote {printable(str(written))} ({scaled(written.stat().st_size, 'B')}). {then}")

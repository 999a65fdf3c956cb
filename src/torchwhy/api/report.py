"""`report`: one HTML page that explains a job."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from torchwhy.api import reading
from torchwhy.api.saving import Inputs, save_text

if TYPE_CHECKING:
    from torchwhy.results.explain import Examined


class Report:
    """A page that opens offline. A notebook shows it, and `html` is its text."""

    def __init__(self, examined: "Examined", source: reading.Source, align: Sequence[int] | None = None) -> None:
        from torchwhy.api.shown import Explanation
        from torchwhy.render.report_html import report_html
        from torchwhy.results.report.contents import contents_of

        self.explanation = Explanation.of(examined.explanation)
        self.html = report_html(examined.explanation, contents_of(examined, align))
        self._inputs = Inputs(source, examined.events.files)

    def save(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Write the page, and return where. By default it goes to the current folder, named after the input."""
        return save_text(self._inputs.output(path, "report"), self.html)

    def __repr__(self) -> str:
        return repr(self.explanation)

    def _repr_html_(self) -> str:
        from torchwhy.render.page import framed

        return framed(self.html)


def report(
    source: reading.Source,
    *,
    steps: reading.Steps = None,
    rank: int | None = None,
    device: int | None = None,
    align: Sequence[int] | None = None,
    cluster: str | None = None,
    **machine: float | None,
) -> Report:
    """The explanation with a timeline, tables and plots. It takes the options of `explain`.

    `align` chooses the ranks to show side by side.
    """
    examined = reading.examine(source, steps=steps, rank=rank, device=device, cluster=cluster, **machine)
    return Report(examined, source, align)

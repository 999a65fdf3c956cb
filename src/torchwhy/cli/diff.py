import re
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from torchwhy.cli import options, output
from torchwhy.errors import TorchwhyError

GATE_FAILED = 1


def _side(name: str, text: str) -> Any:
    return typer.Argument(metavar=name, help=text, readable=False, show_default=False)


def _more(flag: str, name: str) -> Any:
    return typer.Option(flag, metavar="PATH", help=f"A further run of {name}; may be repeated.", readable=False)


def _percentage(text: str) -> float:
    if not (found := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*%?\s*", text)):
        raise TorchwhyError(f"--fail-if-slower takes a percentage, 0 or more, such as 5 or 5%, not {text!r}.")
    return float(found[1])


def diff(
    a: Annotated[Path, _side("A", "Before: a trace, a run folder, a folder of run folders, or a quoted pattern.")],
    b: Annotated[Path, _side("B", "After: the same.")],
    more_a: Annotated[list[Path] | None, _more("-a", "A")] = None,
    more_b: Annotated[list[Path] | None, _more("-b", "B")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    form: Annotated[
        Literal["text", "json", "markdown"], typer.Option("--format", help="markdown: for a pull request.")
    ] = "text",
    page: Annotated[
        str | None, typer.Option("--output", "--html", "-o", metavar="FILE", help="Also write an HTML report.")
    ] = None,
    gate: Annotated[
        str | None,
        typer.Option(
            "--fail-if-slower", metavar="PERCENT", help="Exit with status 1 if B is slower by more than this."
        ),
    ] = None,
    rows: Annotated[int, typer.Option("--limit", min=0, metavar="N", help="Rows in each split; 0 for all.")] = 4,
    steps: options.Steps = None,
    rank: options.Rank = None,
    device: options.Device = None,
    cluster: options.Cluster = None,
) -> None:
    """Say whether B is faster or slower than A, and what changed."""
    from torchwhy.api import comparing
    from torchwhy.api.saving import Inputs, save_text

    fail_if_slower = None if gate is None else _percentage(gate)
    target = Inputs(None, []).output(page, "diff") if page else None
    result = comparing.diff(
        [a, *(more_a or [])], [b, *(more_b or [])], steps=steps, rank=rank, device=device, cluster=cluster
    )
    from torchwhy.render.comparison_text import comparison_text

    if target:
        output.tell(f"wrote {save_text(target, result.to_html())}")
    if json or form == "json":
        output.show(result.to_json())
    else:
        output.show(result.to_markdown() if form == "markdown" else comparison_text(result, output.style(), rows))
    if fail_if_slower is None:
        return
    if result.is_slower_by(fail_if_slower):
        output.tell(f"B is more than {fail_if_slower:g}% slower than A.")
        raise typer.Exit(GATE_FAILED)
    if result.ratio is None:
        raise TorchwhyError("The gate cannot be judged: the two sides have no times to compare.")
    if result.verdict == "unclear" and result.ratio > 1 + fail_if_slower / 100:
        output.tell("The gate passes, since these runs cannot tell the difference from noise.")

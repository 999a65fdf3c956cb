import re
from typing import Any

import click

import torchwhy
from torchwhy.cli import options, output
from torchwhy.errors import TorchwhyError

GATE_FAILED = 1


def _percentage(text: str) -> float:
    if not (found := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*%?\s*", text)):
        raise TorchwhyError(f"--fail-if-slower takes a percentage, 0 or more, such as 5 or 5%, not {text!r}.")
    return float(found[1])


def _more(side: str) -> options.Decorator:
    text = f"A further run of {side.upper()}; may be repeated."
    return click.option(f"-{side}", f"more_{side}", multiple=True, type=options.ANY_PATH, metavar="PATH", help=text)


@click.command(epilog="A is before and B after. Each is a trace, a run folder, a folder of those, or a quoted pattern.")
@click.argument("a", type=options.ANY_PATH)
@click.argument("b", type=options.ANY_PATH)
@_more("a")
@_more("b")
@options.as_json
@options.form("json", "markdown", text="markdown: for a pull request.")
@options.file("Also write an HTML report.", "--html")
@click.option(
    "--fail-if-slower", "gate", metavar="PERCENT", help="Exit with status 1 if B is slower by more than this."
)
@options.count("--limit", "Rows in each split; 0 for all.", least=0, default=4)
@options.scope
@options.cluster
def diff(
    a: str,
    b: str,
    more_a: tuple[str, ...],
    more_b: tuple[str, ...],
    as_json: bool,
    form: str,
    file: str | None,
    gate: str | None,
    limit: int,
    **wanted: Any,
) -> None:
    """Say whether B is faster or slower than A, and what changed."""
    from torchwhy.api.saving import Inputs, save_text

    fail_if_slower = None if gate is None else _percentage(gate)
    target = Inputs(None, []).output(file, "diff") if file else None
    result = torchwhy.diff([a, *more_a], [b, *more_b], **wanted)
    from torchwhy.render.comparison_text import comparison_text

    if target:
        output.tell(f"wrote {save_text(target, result.to_html())}")
    if as_json or form == "json":
        output.show(result.to_json())
    else:
        output.show(result.to_markdown() if form == "markdown" else comparison_text(result, output.style(), limit))
    if fail_if_slower is None:
        return
    if result.is_slower_by(fail_if_slower):
        output.tell(f"B is more than {fail_if_slower:g}% slower than A.")
        raise SystemExit(GATE_FAILED)
    if result.ratio is None:
        raise TorchwhyError("The gate cannot be judged: the two sides have no times to compare.")
    if result.verdict == "unclear" and result.ratio > 1 + fail_if_slower / 100:
        output.tell("The gate passes, since these runs cannot tell the difference from noise.")

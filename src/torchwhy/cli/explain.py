from typing import Annotated

import typer

import torchwhy
from torchwhy.cli import options, output


def explain(
    path: options.TracePath,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    steps: options.Steps = None,
    rank: options.Rank = None,
    device: options.Device = None,
) -> None:
    """Say what bounds a recorded job, and account for all of its time."""
    result = torchwhy.explain(path, steps=steps, rank=rank, device=device)
    from torchwhy.render.explanation_text import explanation_text

    output.show(result.to_json() if json else explanation_text(result, output.style()))

from typing import Annotated, Literal

import typer

import torchwhy
from torchwhy.cli import options, output


def explain(
    path: options.TracePath,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    form: Annotated[
        Literal["text", "json", "markdown"], typer.Option("--format", help="markdown: for a bug report.")
    ] = "text",
    steps: options.Steps = None,
    rank: options.Rank = None,
    device: options.Device = None,
    price: options.Price = None,
    watts: options.Watts = None,
    peak_tflops: options.PeakTflops = None,
    peak_bandwidth: options.PeakBandwidth = None,
    cluster: options.Cluster = None,
) -> None:
    """Say why a recorded job is slow, at which line, and what fixing it will gain."""
    result = torchwhy.explain(
        path,
        steps=steps,
        rank=rank,
        device=device,
        price=price,
        watts=watts,
        peak_tflops=peak_tflops,
        peak_bandwidth=peak_bandwidth,
        cluster=cluster,
    )
    if form == "markdown" and not json:
        output.show(result.to_markdown())
    else:
        output.show_explanation(result, json or form == "json")

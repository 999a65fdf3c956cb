from typing import Annotated, Literal

import typer

import torchwhy
from torchwhy.cli import options, output


def efficiency(
    path: options.TracePath,
    form: Annotated[Literal["text", "csv", "json"], typer.Option("--format")] = "text",
    limit: options.Limit = None,
    peak_tflops: options.PeakTflops = None,
    peak_bandwidth: options.PeakBandwidth = None,
    steps: options.Steps = None,
    rank: options.Rank = None,
    device: options.Device = None,
) -> None:
    """Show how close each operator comes to the device's peak, and which peak limits it."""
    result = torchwhy.efficiency(
        path, steps=steps, rank=rank, device=device, peak_tflops=peak_tflops, peak_bandwidth=peak_bandwidth
    )
    from torchwhy.render.efficiency_text import efficiency_text

    output.show_table(result, form, limit, lambda: efficiency_text(result, output.style(), limit))

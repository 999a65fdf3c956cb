from pathlib import Path
from typing import Annotated

import typer

from torchwhy.cli import options


def report(
    path: options.TracePath,
    file: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="By default NAME.report.html in the current folder."),
    ] = None,
    steps: options.Steps = None,
    rank: options.Rank = None,
    device: options.Device = None,
    price: options.Price = None,
    watts: options.Watts = None,
    peak_tflops: options.PeakTflops = None,
    peak_bandwidth: options.PeakBandwidth = None,
) -> None:
    """Write one HTML file that explains a recorded job and opens offline."""
    from torchwhy.cli.writing import write_report

    machine = {"price": price, "watts": watts, "peak_tflops": peak_tflops, "peak_bandwidth": peak_bandwidth}
    write_report(path, file, steps=steps, rank=rank, device=device, **machine)

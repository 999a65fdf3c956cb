import re
from typing import Annotated

import typer

from torchwhy.cli import options
from torchwhy.errors import TorchwhyError


def report(
    path: options.TracePath,
    file: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="By default NAME.report.html in the current folder."),
    ] = None,
    steps: options.Steps = None,
    rank: options.Rank = None,
    device: options.Device = None,
    align: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="Ranks to show side by side, such as 0,7. By default the telling ones."),
    ] = None,
    price: options.Price = None,
    watts: options.Watts = None,
    peak_tflops: options.PeakTflops = None,
    peak_bandwidth: options.PeakBandwidth = None,
    cluster: options.Cluster = None,
) -> None:
    """Write one HTML file that explains a recorded job and opens offline."""
    from torchwhy.cli.writing import write_report

    machine = {"price": price, "watts": watts, "peak_tflops": peak_tflops, "peak_bandwidth": peak_bandwidth}
    write_report(path, file, steps=steps, rank=rank, device=device, align=_ranks(align), cluster=cluster, **machine)


def _ranks(text: str | None) -> list[int] | None:
    if text is None:
        return None
    if not re.fullmatch(r"(?:\d{1,9}(?:,|$))+", text := text.replace(" ", "")):
        raise TorchwhyError(f"Cannot read the ranks {text!r}: write them like 0,7.")
    return [int(rank) for rank in text.split(",") if rank]

"""The arguments that every reading command takes."""

from pathlib import Path
from typing import Annotated

import typer

TracePath = Annotated[
    Path,
    typer.Argument(
        metavar="PATH",
        help="A trace file (compressed or not), a folder of traces, a run folder, or a memory snapshot.",
        readable=False,
    ),
]
Steps = Annotated[str | None, typer.Option(metavar="LIST", help="Only these steps, such as 3, 3-5 or 3,7-9.")]
Rank = Annotated[int | None, typer.Option(metavar="N", help="Only this rank.")]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Read the ranks on this Dask scheduler's workers.")
]
Device = Annotated[int | None, typer.Option(metavar="N", help="Only this device.")]
Price = Annotated[float | None, typer.Option(metavar="AMOUNT", help="What one device costs per hour.")]
Watts = Annotated[float | None, typer.Option(metavar="W", help="What one device draws.")]
PeakTflops = Annotated[
    float | None, typer.Option(metavar="N", help="The device's peak in TFLOP/s, for the dtype in use.")
]
PeakBandwidth = Annotated[float | None, typer.Option(metavar="N", help="The device's memory bandwidth in GB/s.")]
Limit = Annotated[int | None, typer.Option(min=0, metavar="N", help="Rows to show; 0 for all. Text shows a screenful.")]

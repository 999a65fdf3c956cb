import contextlib
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from torchwhy.cli import options, output
from torchwhy.cli.main import INTERRUPTED
from torchwhy.cli.run import job_command
from torchwhy.errors import TorchwhyError


def _fit(*names: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="Fit to the hardware (changes training)")


def tune(
    job: Annotated[
        list[str],
        typer.Argument(metavar="SCRIPT [ARGS]", help="A script; or -m MODULE; or -- and a command, such as torchrun."),
    ],
    module: Annotated[bool, typer.Option("-m", help="Run a module, as python -m does.")] = False,
    budget: Annotated[float, typer.Option(metavar="SECONDS", help="The most time to take in all.")] = 300,
    allow_drift: Annotated[
        bool, typer.Option("--allow-drift", help="Also keep changes that alter precision or random numbers.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    folder: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="A new folder for the page and the JSON.")
    ] = None,
    price: options.Price = None,
    batch_size: Annotated[bool, _fit("--batch-size", text="Search the batch size. A limit implies this.")] = False,
    max_memory: Annotated[str | None, _fit(metavar="SIZE", text="The most memory to use, such as 8GB.")] = None,
    max_latency: Annotated[str | None, _fit(metavar="TIME", text="The longest step, such as 50ms.")] = None,
    knob: Annotated[
        list[str] | None, _fit(metavar="NAME=VALUES", text="Search a flag of the script: width=64,128 or lr=1e-4:0.1.")
    ] = None,
    metric: Annotated[
        str | None, _fit(metavar="NAME", text="A figure that the script prints: to optimise, or to hold ('acc>=0.9').")
    ] = None,
) -> None:
    """Try the fixes on a script, and measure them. Your files are left as they are."""
    if os.name != "posix":
        raise TorchwhyError("tune cannot guard your files on Windows. Run it under WSL.")
    from torchwhy.api.recording import claim_folder, new_folder
    from torchwhy.record.launch import program_name
    from torchwhy.render.formats import to_json
    from torchwhy.render.tuning_text import tuning_text
    from torchwhy.tune import goals, knob_search, knobs, tuner
    from torchwhy.wording import printable

    wanted = goals.Goals(
        budget_s=budget,
        allow_drift=allow_drift,
        batch_size=batch_size,
        max_memory=goals.parse_memory(max_memory),
        max_latency_ms=goals.parse_latency(max_latency),
        knobs=[knobs.Knob.parse(text) for text in knob or []],
        metric=None if metric is None else goals.Metric.parse(metric),
        price=price,
    )
    if wanted.knobs:
        knob_search.require_optuna()
    command = job_command(job, module)
    is_ours = folder is None
    folder = claim_folder(folder) if folder else new_folder(program_name(command).removesuffix(".py") + "-tune")
    try:
        result = tuner.tune(command, wanted, folder, output.tell)
    finally:
        if is_ours and not any(folder.glob("*")):
            with contextlib.suppress(OSError):
                folder.rmdir()
    if as_json:
        output.show(to_json(result))
    else:
        output.show(f"\n{tuning_text(result, output.style())}\n\nReport: {printable(str(folder / tuner.HTML_FILE))}")
    if result.interrupted:
        raise typer.Exit(INTERRUPTED)

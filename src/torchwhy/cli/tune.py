import contextlib
import os
from pathlib import Path
from typing import Any

import click

from torchwhy.cli import options, output
from torchwhy.cli.main import INTERRUPTED
from torchwhy.cli.run import job_command
from torchwhy.errors import TorchwhyError

_FITTING = "The options from --batch-size on fit the job to the hardware, which changes its training."


@click.command(context_settings=options.JOB_SETTINGS, no_args_is_help=True, epilog=f"{options.JOB_HELP} {_FITTING}")
@options.job
@options.number("--budget", "SECONDS", "The most time to take in all.", default=300, show_default=True)
@click.option("--allow-drift", is_flag=True, help="Also keep changes that alter precision or random numbers.")
@options.as_json
@options.folder("A new folder for the page and the JSON.")
@options.price
@click.option("--batch-size", is_flag=True, help="Search the batch size. A limit implies this.")
@click.option("--max-memory", metavar="SIZE", help="The most memory to use, such as 8GB.")
@click.option("--max-latency", metavar="TIME", help="The longest step, such as 50ms.")
@click.option(
    "--knob", multiple=True, metavar="NAME=VALUES", help="Search a flag of the script: width=64,128 or lr=1e-4:0.1."
)
@click.option("--metric", metavar="NAME", help="A figure that the script prints: to optimise, or to hold ('acc>=0.9').")
def tune(
    job: tuple[str, ...],
    module: bool,
    budget: float,
    as_json: bool,
    folder: Path | None,
    max_memory: str | None,
    max_latency: str | None,
    knob: tuple[str, ...],
    metric: str | None,
    **plain: Any,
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
        max_memory=goals.parse_memory(max_memory),
        max_latency_ms=goals.parse_latency(max_latency),
        knobs=[knobs.Knob.parse(text) for text in knob],
        metric=None if metric is None else goals.Metric.parse(metric),
        **plain,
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
        raise SystemExit(INTERRUPTED)

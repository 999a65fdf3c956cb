import os
import shutil
import signal
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from torchwhy.cli import options, output
from torchwhy.errors import TorchwhyError

if TYPE_CHECKING:
    from torchwhy.api.shown import Explanation

# Everything from the script on belongs to the job.
SETTINGS = {"allow_interspersed_args": False}


def _count(text: str) -> Any:
    return typer.Option(
        metavar="N", help=text, rich_help_panel="Choose the steps yourself, as in torch.profiler.schedule"
    )


def run(
    job: Annotated[
        list[str],
        typer.Argument(metavar="SCRIPT [ARGS]", help="A script; or -m MODULE; or -- and a command, such as torchrun."),
    ],
    module: Annotated[bool, typer.Option("-m", help="Run a module, as python -m does.")] = False,
    folder: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="A new folder to keep the run in.")
    ] = None,
    stop: Annotated[bool, typer.Option("--stop", help="End the job once it is recorded.")] = False,
    after: Annotated[float, typer.Option(metavar="SECONDS", help="Let the job run this long first.")] = 0,
    price: options.Price = None,
    watts: options.Watts = None,
    skip: Annotated[int | None, _count("Steps to let pass first.")] = None,
    wait: Annotated[int | None, _count("Unprofiled steps in each cycle.")] = None,
    warmup: Annotated[int | None, _count("Steps that warm up the profiler.")] = None,
    active: Annotated[int | None, _count("Steps to record.")] = None,
    repeat: Annotated[int | None, _count("Cycles to record.")] = None,
) -> None:
    """Record a job with no change to its code, and explain it."""
    from torchwhy.api.recording import record_job
    from torchwhy.record.plan import Plan

    try:
        plan = Plan(skip=skip, wait=wait, warmup=warmup, active=active, repeat=repeat, after=after, stop=stop)
    except ValueError as error:
        raise TorchwhyError(str(error)) from error
    without_failure: list[Path] = []

    def show(result: "Explanation", kept_in: Path) -> None:
        _show(result, kept_in)
        without_failure.extend([] if result.out_of_memory else [kept_in])

    status = record_job(job_command(job, module), folder, plan, output.tell, show, price=price, watts=watts)
    if status and without_failure:
        _show_late_failure(without_failure[0], price=price, watts=watts)
    if status < 0:
        # Die as the job did, so that a shell or a scheduler sees the same thing.
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    raise typer.Exit(status)


def job_python() -> str:
    # Installed on its own, as with pipx, torchwhy has no torch: the job's Python is then the one on PATH.
    return sys.executable if find_spec("torch") else shutil.which("python") or shutil.which("python3") or sys.executable


def job_command(job: list[str], is_module: bool) -> list[str]:
    if is_module:
        return [job_python(), "-m", *job]
    if not job[0].endswith(".py") and shutil.which(job[0]):
        return job
    if not os.path.exists(job[0]):
        raise TorchwhyError(f"There is no script or command {job[0]}.")
    return [job_python(), *job]


def _show_late_failure(folder: Path, **options: Any) -> None:
    from torchwhy.api.recording import late_failure
    from torchwhy.render.memory_text import failure_text

    if failure := late_failure(folder, **options):
        output.show("\n".join(["", *failure_text(failure, output.style())]))


def _show(result: "Explanation", folder: Path) -> None:
    import shlex

    from torchwhy.api.recording import REPORT_FILE
    from torchwhy.wording import printable

    output.show("")
    output.show_explanation(result)
    output.show("")
    if (folder / REPORT_FILE).exists():
        output.show(f"Report: {printable(str(folder / REPORT_FILE))}")
    output.show(f"Look closer: torchwhy table {printable(shlex.quote(str(folder)))} --by line")

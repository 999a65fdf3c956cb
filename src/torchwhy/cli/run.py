import os
import shutil
import signal
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from torchwhy.cli import options, output
from torchwhy.cli.main import BAD_INPUT
from torchwhy.errors import TorchwhyError

if TYPE_CHECKING:
    from torchwhy.api.shown import Explanation
    from torchwhy.results.explanation import OutOfMemory

_SCHEDULE = "The options from --skip on choose the steps, as in torch.profiler.schedule."


@click.command(context_settings=options.JOB_SETTINGS, no_args_is_help=True, epilog=f"{options.JOB_HELP} {_SCHEDULE}")
@options.job
@options.folder("A new folder to keep the run in.")
@click.option("--stop", is_flag=True, help="End the job once it is recorded.")
@options.number("--after", "SECONDS", "Let the job run this long first.", default=0)
@options.expenses
@options.count("--skip", "Steps to let pass first.")
@options.count("--wait", "Unprofiled steps in each cycle.")
@options.count("--warmup", "Steps that warm up the profiler.")
@options.count("--active", "Steps to record.")
@options.count("--repeat", "Cycles to record.")
def run(
    job: tuple[str, ...], module: bool, folder: Path | None, price: float | None, watts: float | None, **planned: Any
) -> None:
    """Record a job with no change to its code, and explain it."""
    from torchwhy.api.recording import record_job
    from torchwhy.record.plan import Plan

    try:
        plan = Plan(**planned)
    except ValueError as error:
        raise TorchwhyError(str(error)) from error
    command = job_command(job, module)
    status = record_job(command, folder, plan, output.tell, _show, _show_late_failure, price=price, watts=watts)
    ours = {flag for option in run.params for flag in option.opts if flag.startswith("--")}
    if status == BAD_INPUT and (late := [word for word in job[1:] if word in ours]):
        output.tell(f"{late[0]} was passed to the job. If it is meant for torchwhy, put it before {job[0]}.")
    if status < 0:
        # Die as the job did, so that a shell or a scheduler sees the same thing.
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    raise SystemExit(status)


def job_python() -> str:
    # Installed on its own, as with pipx, torchwhy has no torch: the job's Python is then the one on PATH.
    return sys.executable if find_spec("torch") else shutil.which("python") or shutil.which("python3") or sys.executable


def job_command(job: tuple[str, ...], is_module: bool) -> list[str]:
    if is_module:
        return [job_python(), "-m", *job]
    if not job[0].endswith(".py") and shutil.which(job[0]):
        return list(job)
    if not os.path.exists(job[0]):
        raise TorchwhyError(f"There is no script or command {job[0]}.")
    return [job_python(), *job]


def _show_late_failure(failure: "OutOfMemory") -> None:
    from torchwhy.render.memory_text import failure_text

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

"""Recording: a whole job from outside, or a block of code from within."""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

from torchwhy.api import reading
from torchwhy.api.paths import as_path
from torchwhy.api.report import Report, report
from torchwhy.errors import TorchwhyError
from torchwhy.results.machine import Machine

if TYPE_CHECKING:
    from torchwhy.api.shown import Explanation, Table
    from torchwhy.record.plan import Plan
    from torchwhy.results.explain import Examined
    from torchwhy.results.explanation import OutOfMemory
    from torchwhy.trace.public import Trace

RUNS_FOLDER = Path("torchwhy-runs")
TABLE_FILE = "operators.txt"
REPORT_FILE = "report.html"


def record_job(
    command: list[str],
    folder: Path | None,
    plan: "Plan",
    on_progress: Callable[[str], None],
    on_explained: Callable[["Explanation", Path], None],
    on_late_failure: Callable[["OutOfMemory"], None],
    **options: Any,
) -> int:
    """Run a command, and explain it as soon as it is recorded. Returns its status, negative for a signal."""
    from torchwhy.record.launch import launch, program_name

    was_healthy = False

    def on_recorded(folder: Path) -> None:
        nonlocal was_healthy
        from torchwhy.api.shown import Explanation

        try:
            examined = reading.examine(_whole_job(_finish(folder), folder), **options)
            if failure := _leave_report(examined, folder):
                on_progress(failure)
            on_explained(Explanation.of(examined.explanation), folder)
            was_healthy = not examined.explanation.out_of_memory
        except TorchwhyError as error:
            on_progress(str(error))

    Machine(**options)  # a bad option is refused now, and not once the job has been recorded
    folder = claim_folder(folder) if folder else new_folder(program_name(command))
    try:
        status = launch(command, folder, plan, on_progress, on_recorded)
    except OSError as error:
        raise TorchwhyError(f"Cannot start {command[0]}: {error.strerror}.") from error
    if status and was_healthy and (failure := _late_failure(folder, **options)):
        on_late_failure(failure)
    return status


def _late_failure(folder: Path, **options: Any) -> "OutOfMemory | None":
    """A leak fills the memory long after the job was explained. The report is then written again."""
    from torchwhy.read.run_folder import FAILURE_FILES

    if any(folder.glob(FAILURE_FILES)):
        with suppress(TorchwhyError):  # The job's own status must still be passed on.
            examined = reading.examine(folder, **options)
            _leave_report(examined, folder)
            return examined.explanation.out_of_memory
    return None


def claim_folder(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise TorchwhyError(f"{folder} is not empty, and a run never overwrites anything. Choose a new folder.")
    except OSError as error:
        raise TorchwhyError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    return folder


def new_folder(program: str) -> Path:
    stem = re.sub(r"[^\w.-]", "_", program.removesuffix(".py")) + time.strftime("-%Y-%m-%d-%H%M%S")
    for attempt in count(1):
        folder = RUNS_FOLDER / (stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError as error:
            raise TorchwhyError(f"Cannot make {folder}: {error.strerror}. Choose a folder with -o.") from error
        break
    return folder


def _finish(folder: Path) -> "Trace":
    """Load a new run folder, and leave its operator table in it."""
    from torchwhy.render.style import Style
    from torchwhy.render.table_text import table_text

    trace = reading.load(folder)
    partial = folder / f".{TABLE_FILE}"
    try:
        partial.write_text(
            table_text(reading.table(_whole_job(trace, folder)), Style(width=200), limit=0) + "\n", encoding="utf-8"
        )
        partial.replace(folder / TABLE_FILE)
    except (OSError, TorchwhyError):  # A full disk, or a job that died before any operator, must not cost the answer.
        partial.unlink(missing_ok=True)
    return trace


def _whole_job(trace: "Trace", folder: Path) -> reading.Source:
    """A loaded trace is one rank."""
    return folder if len(trace.events.ranks) > 1 else trace


def _leave_report(examined: "Examined", folder: Path) -> str | None:
    """Write the report into a run folder, or say why not."""
    try:
        Report(examined, folder).save(folder / REPORT_FILE)
    except Exception as error:  # Whatever goes wrong with the page, the answer must still be given.
        return f"There is no {REPORT_FILE}: {error}"
    return None


class Profile:
    """Records a block of code. Afterwards it prints as its explanation, and a notebook shows its report."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        from torchwhy.record.block import BlockRecorder

        self._scratch = None if folder else TemporaryDirectory(prefix="torchwhy-")
        self.folder = as_path(self._scratch.name if self._scratch else folder or ".").absolute()
        self._recorder = BlockRecorder(self.folder)
        self._failure: str | None = "This block has not been recorded to its end yet."

    def __enter__(self) -> Self:
        claim_folder(self.folder)
        self._recorder.start()
        return self

    def step(self) -> None:
        """Mark the end of a step. Optional: optimizer steps and model calls are found without it."""
        self._recorder.step()

    def __exit__(self, *exception: object) -> None:
        try:
            self._recorder.stop()
        except OSError as error:
            self._failure = f"The recording could not be saved: {error.strerror}."
        else:
            self._failure = None

    @cached_property
    def trace(self) -> "Trace":
        if self._failure:
            raise TorchwhyError(self._failure)
        if self._scratch:
            return reading.load(self.folder)
        trace = _finish(self.folder)
        _leave_report(reading.examine(trace), self.folder)
        return trace

    def explain(self, **options: Any) -> "Explanation":
        return reading.explain(self.trace, **options)

    def table(self, **options: Any) -> "Table":
        return reading.table(self.trace, **options)

    def report(self, **options: Any) -> Report:
        return report(self.trace, **options)

    def __repr__(self) -> str:
        try:
            return repr(self.explain())
        except TorchwhyError as error:
            return str(error)

    def _repr_html_(self) -> str | None:
        try:
            return self.report()._repr_html_()
        except TorchwhyError:
            return None


def profile(folder: str | os.PathLike[str] | None = None) -> Profile:
    """`with torchwhy.profile() as p:` records a block. With a folder, the run is kept there."""
    return Profile(folder)

"""Runs the trials of one experiment in a child process, and keeps each one's trace, table and report."""

import gzip
import json
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

import msgspec

from torchwhy.api.reading import examine
from torchwhy.api.saving import replacing, save_text
from torchwhy.errors import TorchwhyError
from torchwhy.lab.trial import Trial
from torchwhy.render.style import Style
from torchwhy.render.table_text import table_text

JOBS = Path(__file__).with_name("jobs")
TRIAL_SECONDS = 40
MAX_REASON = 300
MAX_ATTEMPTS, RETRY_SECONDS = 4, 3
RETRY_ABOVE, DISTURBED_ABOVE = 1.1, 1.4
TINY_WORK = 2**21  # multiplications
CROWDED_SHARE = 0.25  # of the trial, that one of its threads waited for a core


class TrialFailed(TorchwhyError):
    """The job raised an exception. The child lives on, and other trials can follow."""

    def __init__(self, title: str, reason: str) -> None:
        super().__init__(f"Cannot run {title}: {reason}")
        self.reason = reason


class Machine(msgspec.Struct, frozen=True):
    gpu: bool
    bf16: bool

    @property
    def dtype(self) -> str:
        """The one that the hardware is built for."""
        return "bf16" if self.bf16 else "fp16" if self.gpu else "fp32"

    def threads_for(self, multiplications: int) -> int | None:
        """Tiny work gains nothing from threads, and one that waits for a core would pass for a long kernel."""
        return 1 if multiplications <= TINY_WORK and not self.gpu else None


class Bench:
    def __init__(self, python: str, job: str, folder: Path, on_progress: Callable[[str], None]) -> None:
        self.folder = folder
        self.disturbed: list[str] = []
        self._python, self._job, self.tell = python, job, on_progress

    def __enter__(self) -> Self:
        # As a copy beside the results, the job counts as the user's own code, and its lines are recorded.
        script = save_text(self.folder / f"{self._job}_job.py", (JOBS / f"{self._job}.py").read_text(encoding="utf-8"))
        self._log = tempfile.TemporaryFile()
        command = [self._python, str(JOBS / "driver.py"), str(script.absolute())]
        try:
            pipe = subprocess.PIPE
            self._child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self._log, text=True, bufsize=1)
        except OSError as error:
            raise TorchwhyError(f"Cannot start {self._python}: {error.strerror}.") from error
        try:
            self.machine = msgspec.convert(self._answer("torch"), Machine)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(OSError):
            if self._child.stdin:
                self._child.stdin.close()
        with suppress(subprocess.TimeoutExpired):  # it ends by itself, and takes its loader's workers with it
            self._child.wait(2 if any(exception) else 10)
        self._child.kill()
        self._child.wait()
        self._log.close()

    def run(
        self,
        name: str,
        title: str,
        dtype: str,
        options: Mapping[str, object],
        steps: Literal["even", "uneven", "cold", "found"] = "even",
        seconds: float | None = None,
        threads: int | None = None,
    ) -> Trial:
        """Record one trial. `name` names its files, and `options` go to the job.

        Each call of the job is a step, unless the steps are to be `found` inside it. `cold` ones have no warm-up.
        `even` ones should all be alike, so if some were held up, the trial is recorded again.
        """
        self.tell(f"recording {title}")
        seconds = TRIAL_SECONDS if seconds is None else seconds
        folder, begun = self.folder / name, time.monotonic()
        order = {
            "folder": str(folder.absolute()),
            "dtype": dtype,
            "steps": steps,
            "seconds": seconds,
            "threads": threads,
        }
        facts: dict[str, Any] = {}
        for attempt in range(1, MAX_ATTEMPTS + 1):
            with suppress(BrokenPipeError):
                print(json.dumps({**order, "options": options}), file=self._child.stdin, flush=True)
            latest = self._answer(title)
            facts = latest | facts  # only the first attempt has a true first call
            trial = Trial(title, folder, examine(folder), facts)
            in_time = time.monotonic() - begun < min(RETRY_SECONDS, seconds / 8)
            if not (steps == "even" and trial.unsteadiness > RETRY_ABOVE and in_time and attempt < MAX_ATTEMPTS):
                break
            shutil.rmtree(folder)
        # A loader's own workers compete for cores too.
        crowded = steps != "uneven" and latest["queued_share"] > CROWDED_SHARE
        # A pause between operators counts as Python, and in tiny steps a few short ones decide the verdict.
        limit = RETRY_ABOVE if trial.explanation.verdict == "host" else DISTURBED_ABOVE
        if crowded or (steps == "even" and trial.unsteadiness > limit):
            self.disturbed.append(title)
        return trial

    def _answer(self, title: str) -> dict[str, Any]:
        if not (line := self._child.stdout.readline() if self._child.stdout else ""):
            status = self._child.wait()
            self._log.seek(0)
            last = self._log.read().decode(errors="replace").strip().rpartition("\n")[2][:MAX_REASON]
            why = "It was killed, perhaps for lack of memory: try a smaller size." if status == -9 else last
            raise TorchwhyError(f"The experiment ended with status {status} while running {title}. {why}")
        answer: dict[str, Any] = json.loads(line)
        if answer.get("missing") in ("torch", "transformers"):
            raise TorchwhyError(
                f"This lab needs {answer['missing']}: {self._python} -m pip install {answer['missing']}"
            )
        if "error" in answer:
            raise TrialFailed(title, " ".join(answer["error"].split())[:MAX_REASON])
        return answer


def keep_files(trial: Trial) -> None:
    """Beside the run folder: the table as .txt, the report as .html, and the timing window's trace as .json."""
    from torchwhy.api.report import report

    stem = trial.folder.name
    save_text(trial.folder.with_name(f"{stem}.txt"), table_text(trial.table(), Style(width=200), limit=0) + "\n")
    report(trial.trace).save(trial.folder.with_name(f"{stem}.html"))
    for packed in sorted(trial.folder.glob("rank0.light*.json.gz"))[:1]:
        with gzip.open(packed) as source, replacing(trial.folder.with_name(f"{stem}.json")) as target:
            shutil.copyfileobj(source, target)

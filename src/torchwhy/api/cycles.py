"""`handler`: explains each cycle of a `torch.profiler.profile` that the user runs."""

import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchwhy.api import reading
from torchwhy.api.paths import as_path

if TYPE_CHECKING:
    from torchwhy.api.shown import Explanation


class Handler:
    """An `on_trace_ready` callback. `results` holds the explanation of each cycle so far."""

    def __init__(self, folder: str | os.PathLike[str] | None, tensorboard: Any, show: bool) -> None:
        self.results: list[Explanation] = []
        self._folder, self._show, self._writer = folder, show, tensorboard
        if isinstance(tensorboard, str | os.PathLike):
            from torch.utils.tensorboard import SummaryWriter

            self._writer = SummaryWriter(os.fspath(tensorboard))

    def __call__(self, profiler: Any) -> None:
        try:
            from torchwhy.api.shown import Explanation

            # Without a way back to the trace, which each cycle would otherwise keep in memory.
            result = Explanation.of(reading.examine(self._keep(profiler) if self._folder else profiler).explanation)
            self.results.append(result)
            if self._show:
                print(result, end="\n\n", flush=True)
            if self._writer is not None:
                self._log(result, profiler.step_num)
        except Exception as error:  # This runs inside the training loop, which must go on.
            print(f"torchwhy: this cycle could not be explained: {error}", file=sys.stderr)

    def _keep(self, profiler: reading.Profiler) -> Path:
        folder = as_path(self._folder or ".")
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"process_{os.getpid()}.{time.time_ns()}.pt.trace.json"
        profiler.export_chrome_trace(str(path))
        return path

    def _log(self, result: "Explanation", step: int) -> None:
        from torchwhy.analysis.causes import Cause

        self._writer.add_scalar("torchwhy/step_ms", result.step_ms, step)
        for cause in Cause:
            ms = {str(key): value for key, value in result.ledger_ms.items()}.get(cause.key, 0.0)
            self._writer.add_scalar(f"torchwhy/{cause.key}_ms", ms, step)
        # Indented, so that TensorBoard's Markdown shows names from the trace as plain text.
        self._writer.add_text(
            "torchwhy/explanation", "".join(f"    {line}\n" for line in str(result).split("\n")), step
        )
        self._writer.flush()


def handler(folder: str | os.PathLike[str] | None = None, *, tensorboard: Any = None, show: bool = True) -> Handler:
    """For `on_trace_ready`. Keeps each trace in `folder`; `tensorboard` is a log folder or a SummaryWriter."""
    return Handler(folder, tensorboard, show)

"""A progress bar on a terminal's standard error. It appears only once the work has proved to be long."""

import shutil
import sys
import time

from torchwhy.render.style import bar

PATIENCE_SECONDS = 1.0
REDRAW_SECONDS = 0.1


class ProgressBar:
    def __init__(self) -> None:
        self._next = self._heard = 0.0
        self._drawn = False

    def __call__(self, task: str, share: float) -> None:
        now, heard = time.monotonic(), self._heard
        self._heard = now
        if not self._drawn and not heard:
            self._next = now + PATIENCE_SECONDS
        if now >= self._next:
            line = f"{task} {bar(min(share, 1), 24)} {share:.0%}"[: shutil.get_terminal_size().columns - 1]
            self._draw(line.encode(sys.stderr.encoding, "replace").decode(sys.stderr.encoding))
            self._next, self._drawn = now + REDRAW_SECONDS, True

    def clear(self) -> None:
        if self._drawn:
            self._draw("")
        self._drawn, self._heard = False, 0.0

    def _draw(self, line: str) -> None:
        sys.stderr.write(f"\r{line}\x1b[K")
        sys.stderr.flush()


BAR = ProgressBar()

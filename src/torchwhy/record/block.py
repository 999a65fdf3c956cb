"""Records a block of code in this process."""

from __future__ import annotations

import atexit
import os
import sys
import time
from pathlib import Path

from .anchors import Priority
from .folder import assemble
from .hooks import can_switch_windows
from .plan import Plan
from .session import Session


class BlockRecorder:
    """Records from `start` to `stop`, both on one thread, into `folder`, which must exist and be empty."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._session: Session | None = None

    def start(self) -> None:
        if self._session is not None:
            raise RuntimeError("This block is already being recorded.")
        self._session = Session(self.folder, Plan(), time.time_ns())
        atexit.register(self.stop)  # A process that exits with the profiler running crashes.
        self._session.start(in_block=True)

    def wants_more(self) -> bool:
        """Whether further steps would still be recorded."""
        return self._session is not None and self._session.hooks.listening

    def step(self) -> None:
        """Mark the end of a step. Once this is called, steps are no longer looked for."""
        if self._session is not None and can_switch_windows():
            self._session.on_return("step()", Priority.MANUAL, "manual", "step()")

    def stop(self) -> None:
        """Undo every patch and write run.json. Raises OSError if that cannot be written."""
        session, self._session = self._session, None
        if session is None:
            return
        try:
            session.finish()
        finally:
            session.hooks.undo()
            atexit.unregister(self.stop)
        if session.part.pid == os.getpid():
            assemble(self.folder, os.path.basename(sys.argv[0] if sys.argv else "") or "python")

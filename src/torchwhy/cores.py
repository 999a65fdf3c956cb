"""How this process may spread its work over the machine's cores."""

import os
import sys
import threading
from contextvars import ContextVar

# A process that is not forked imports the main script again, which only our own command is known to survive.
may_spawn: ContextVar[bool] = ContextVar("may_spawn", default=False)


def may_fork() -> bool:
    """A process that has threads, or that may be the job itself, is never forked."""
    return sys.platform == "linux" and threading.active_count() == 1 and "torch" not in sys.modules


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

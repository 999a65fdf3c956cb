"""Long work says how far it is. Only the command line listens."""

from collections.abc import Callable
from contextvars import ContextVar

listener: ContextVar[Callable[[str, float], None] | None] = ContextVar("listener", default=None)


def report_progress(task: str, share: float) -> None:
    if listen := listener.get():
        listen(task, share)

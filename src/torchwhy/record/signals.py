"""Gets each signal to the job exactly once.

The job shares our process group, so that it can use the terminal. A signal sent to the group, such as
Ctrl-C, has therefore reached it already, while one sent to us alone must be passed on. A third process in
the group, the witness, tells the two apart.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator

_RELAYED = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
# Runs with those signals blocked. Asked about one, it says whether it has been sent it too.
_WITNESS = """
import os, signal, time
while asked := os.read(0, 1):
    time.sleep(0.02)
    pending = asked[0] in signal.sigpending()
    if pending:
        signal.sigwait(asked)
    os.write(1, bytes([pending]))
"""


@contextlib.contextmanager
def relaying_signals(job: subprocess.Popen[bytes]) -> Iterator[None]:
    if os.name != "posix" or threading.current_thread() is not threading.main_thread():
        yield
        return
    numbers = [getattr(signal, name) for name in _RELAYED]
    received: deque[int] = deque()

    def relay(number: int, _: object) -> None:
        if job.returncode is not None and number == signal.SIGINT:
            raise KeyboardInterrupt
        received.append(number)
        if len(received) > 1:  # This call has interrupted another, which will see to it.
            return
        while received:
            if not _was_sent_too(witness, received[0]):
                job.send_signal(received[0])
            received.popleft()

    mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    try:
        command = [sys.executable, "-I", "-S", "-c", _WITNESS]
        witness = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        previous = {number: signal.signal(number, relay) for number in numbers}
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    with witness:
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)


def _was_sent_too(witness: subprocess.Popen[bytes], number: int) -> bool:
    assert witness.stdin is not None and witness.stdout is not None
    try:
        witness.stdin.write(bytes([number]))
        return witness.stdout.read(1) == b"\x01"
    except OSError:
        return False

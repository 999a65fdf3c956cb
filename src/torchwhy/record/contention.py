"""How long the job was ready to run while other work had the cores."""

import os


def core_wait_ns() -> int:
    """Of the calling thread, since it began. Always 0 where the system does not tell."""
    try:
        file = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
        try:
            return int(os.read(file, 100).split()[1])
        finally:
            os.close(file)
    except (OSError, ValueError, IndexError):
        return 0

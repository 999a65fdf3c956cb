"""What else the machine is doing. Where Linux's /proc is missing, it seems to have memory and cores to spare."""

import os
import re
from pathlib import Path

# Other work crowds a run if it takes this share of the cores, and leaves less than that idle.
CROWDING_SHARE = 0.2


def free_memory_share() -> float:
    try:
        sizes = dict(re.findall(r"(\w+): +(\d+)", Path("/proc/meminfo").read_text()))
        return int(sizes["MemAvailable"]) / int(sizes["MemTotal"])
    except (OSError, KeyError):
        return 1


class Load:
    """The use of our cores from now on."""

    def __init__(self) -> None:
        self._start = _core_seconds()

    def is_crowded(self) -> bool:
        """Ask once the job has been reaped, or its time is not known to be ours."""
        total, idle, ours = (now - start for now, start in zip(_core_seconds(), self._start, strict=True))
        return total - idle - ours > CROWDING_SHARE * total > idle


def _core_seconds() -> tuple[float, float, float]:
    try:
        rows = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
    except OSError:
        return 0, 0, 0
    cores = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    seconds = [[int(ticks) / os.sysconf("SC_CLK_TCK") for ticks in row[1:9]] for row in rows if row[0] in cores]
    return sum(map(sum, seconds)), sum(row[3] + row[4] for row in seconds), sum(os.times()[:4])

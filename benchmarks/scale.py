"""Huge traces and many ranks, generated from real ones. Prints the tables of docs/benchmarks.md.

    TORCHWHY_CORPUS=... python benchmarks/scale.py [--hta PYTHON] [size] [ranks] [combining] [memory]

It writes about 14 GB under benchmarks/.work.
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import inputs
from speed import HTA, TORCHWHY, heading, row, side_by_side

# Each with the repeats that make about 400 MB.
LARGE = [
    ("hta/nccl_args_one_rank", 40, "kernel-heavy"),
    ("tracelens/xdit_sd3.5", 6.4, "Python stacks"),
    ("kineto/resnet50_v100_workers0", 12, "2021 format, memory events"),
]
TIME_MEMORY = """
import sys, time, torchwhy
from torchwhy.analysis.heap import heap_of
from torchwhy.analysis.scope import Scope
from torchwhy.results.memory import memory_findings, memory_of
start = time.perf_counter()
events = torchwhy.load(sys.argv[1]).events
count, read = len(events.memory.time), time.perf_counter()
heap = heap_of(events, Scope())
memory_of(heap), memory_findings(heap)
print(count, read - start, time.perf_counter() - read)
"""


TIME_COMBINING = """
import pickle, resource, sys, time, msgspec, torchwhy
from torchwhy.analysis.scope import Scope
from torchwhy.results.ranks import RankComparison, reduce_rank
sent = pickle.dumps(reduce_rank(torchwhy.load(sys.argv[1]).events, Scope()))
start, ranks = time.perf_counter(), []
for rank in range(10_000):
    one = pickle.loads(sent)
    ranks.append(msgspec.structs.replace(one, rank=rank, summary=msgspec.structs.replace(one.summary, rank=rank)))
matched = sum(len(group.calls) for group in RankComparison(ranks, [], False).matched)
print(len(sent), matched, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""


def held_mb(pid):
    """By a process and all below it, with shared pages counted once."""
    with suppress(OSError):
        own = [line.split()[1] for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines() if "Pss:" in line]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return int((own or [0])[0]) * 1024 / 1e6 + sum(map(held_mb, children))
    return 0


def watch(path):
    """Seconds, the cores in use, and the most megabytes that all processes held together."""
    env = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    start, peak = time.perf_counter(), 0
    process = subprocess.Popen([TORCHWHY, "explain", path], stdout=subprocess.DEVNULL, env=env)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        peak = max(peak, held_mb(process.pid))
        time.sleep(0.1)
    seconds, (_, status, usage) = time.perf_counter() - start, ended
    if status:
        sys.exit(f"failed: {path}")
    return seconds, (usage.ru_utime + usage.ru_stime) / seconds, max(peak, usage.ru_maxrss * 1024 / 1e6)


def made(function, *arguments):
    # In another process: a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def real(name, times):
    return made(inputs.repeated, Path(os.environ["TORCHWHY_CORPUS"], f"{name}.json.gz"), round(times))


def size(_):
    heading("Trace", "MB", "Time", "MB/s", "Peak MB")
    for name, times, kind in LARGE:
        for path in (real(name, times), real(name, 10 * times)):
            watch(path)  # so that both sizes are read from the page cache
            (seconds, _, mb), file_mb = watch(path), path.stat().st_size / 1e6
            row(f"`{name}`: {kind}", f"{file_mb:,.0f}", f"{seconds:.1f} s", f"{file_mb / seconds:.0f}", f"{mb:,.0f}")


def ranks(hta):
    heading("Ranks of 10 MB", "Time", "Per rank", "Cores in use", "Peak MB")
    for count in (16, 64, 256):
        seconds, cores, mb = watch(made(inputs.as_ranks, real("hta/nccl_args_one_rank", 1), count))
        row(str(count), f"{seconds:.1f} s", f"{1000 * seconds / count:.0f} ms", f"{cores:.1f}", f"{mb:.0f}")
    if hta:
        heading("8 ranks of", "HolisticTraceAnalysis", "`explain`", "Times faster")
        for name, times in (("hta/nccl_args_one_rank", 6), ("tracelens/xdit_sd3.5", 1)):
            trace = real(name, times)
            folder = made(inputs.as_stated_ranks, trace, 8)
            (base, _), (took, _) = side_by_side(1, [hta, "-c", HTA, folder], [TORCHWHY, "explain", folder])
            title = f"`{name}`, {trace.stat().st_size / 1e6:.0f} MB"
            row(title, f"{base:.1f} s", f"{took:.2f} s", f"**{base / took:.1f}**")


def combining(_):
    heading("Ranks", "Collectives each", "Summary, kB", "Time to combine", "Peak MB")
    command = [sys.executable, "-c", TIME_COMBINING, real("hta/nccl_args_one_rank", 96)]
    sent, matched, seconds, peak = map(float, subprocess.run(command, check=True, capture_output=True).stdout.split())
    row("10,000", f"{matched:,.0f}", f"{sent / 1e3:.0f}", f"{seconds:.1f} s", f"{peak / 1e6:,.0f}")


def memory(_):
    heading("Memory events", "Reading", "Memory analysis", "Ratio")
    path = made(inputs.recorded_with_memory, 10**6)
    done = subprocess.run([sys.executable, "-c", TIME_MEMORY, path], check=True, capture_output=True, text=True)
    count, reading, analysis = map(float, done.stdout.split())
    row(f"{count:,.0f}", f"{reading:.2f} s", f"{analysis:.2f} s", f"**{analysis / reading:.2f}**")


def main():
    parts = {part.__name__: part for part in (size, ranks, combining, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hta")
    parser.add_argument("parts", nargs="*", default=parts)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.hta)


if __name__ == "__main__":
    main()

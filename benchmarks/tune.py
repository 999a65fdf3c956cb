"""The speed-up that `torchwhy tune` reports, against the one that a plain timer sees once its edits are made.

    python benchmarks/tune.py [--rounds N] [JOB...]

Each job in tune_jobs is tuned. The lines that tune prints are then put into a copy of the job, and the job and the
copy take turns under the job's own timer, without torchwhy.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

JOBS = Path(__file__).with_name("tune_jobs")
BUDGETS = {"slow_disk": 65, "anomaly_mode": 65, "many_parameters": 65, "crowded_threads": 50, "healthy": 60}
# The first has to compile, and the others need CUDA.
ON_REQUEST = {"elementwise": 150, "gpu_convnet": 100, "gpu_launches": 200, "gpu_pageable": 100}
TOLERANCE = 0.15


def tuned(folder, name):
    budget = str((BUDGETS | ON_REQUEST)[name])
    command = [sys.executable, "-m", "torchwhy", "tune", "--json", "--budget", budget, f"{name}.py"]
    return json.loads(subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout)


def edited(source, changes):
    for edit in (edit for change in changes for edit in change["edits"]):
        assert source.count(edit["before"]) == 1, edit
        source = source.replace(edit["before"], edit["after"])
    return source


def plain_ms(script):
    environment = {**os.environ, "TIMED_SECONDS": "1"}
    return float(subprocess.run([sys.executable, script], env=environment, check=True, capture_output=True).stdout)


def row(folder, name, rounds):
    result, script, copy = tuned(folder, name), folder / f"{name}.py", folder / f"{name}_edited.py"
    cells = [f"`{name}`", ", ".join(change["title"] for change in result["changes"]) or "none"]
    cells += [f"{result['baseline_ms']:.3g}", f"{result['speedup']:.2f}"]
    if not result["changes"]:
        return [*cells, "", "", "yes" if name == "healthy" else "**no**"]
    copy.write_text(edited(script.read_text(), result["changes"]))
    before, after = map(
        statistics.fmean, zip(*((plain_ms(script), plain_ms(copy)) for _ in range(rounds)), strict=True)
    )
    error = result["speedup"] / (before / after) - 1
    is_right = abs(error) <= TOLERANCE and name != "healthy"
    return [*cells, f"{before / after:.2f}", f"{error:+.0%}", "yes" if is_right else "**no**"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="JOB", help=", ".join(BUDGETS | ON_REQUEST))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| Job | Recommended | Step, ms | Reported speed-up | By hand | Error | Right |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(JOBS, Path(scratch, "jobs")))
        for name in options.names or BUDGETS:
            print("|", " | ".join(row(folder, name, options.rounds)), "|", flush=True)


if __name__ == "__main__":
    main()

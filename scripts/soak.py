"""Records each test job many times under a poisoning allocator, and fails on any crash or changed result.

python scripts/soak.py [--runs 30] [--jobs labels ddp] [--parallel 8]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
JOBS = (
    "scheduler",
    "labels",
    "trainer",
    "generate",
    "lightning_fit",
    "compiled_model",
    "compiled_step",
    "workers",
    "ddp",
)
# Freed memory is overwritten, and large blocks are unmapped, so that a late write to one crashes.
POISON = {"MALLOC_PERTURB_": "165", "MALLOC_MMAP_THRESHOLD_": "65536"}
RECORD = """
import sys
from pathlib import Path
from torchwhy.record.launch import launch
from torchwhy.record.plan import Plan
sys.exit(launch(sys.argv[2:], Path(sys.argv[1]), Plan(), len, str))
"""


def run(*arguments: str) -> subprocess.CompletedProcess[str]:
    path = os.pathsep.join(filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, **POISON, "PYTHONPATH": path}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


def script(job: str) -> str:
    return str(ROOT / "tests/record/jobs" / f"{job}.py")


def problem(job: str, expected: str) -> str | None:
    """What went wrong in one recorded run, if anything."""
    with tempfile.TemporaryDirectory() as folder:
        result = run("-c", RECORD, folder, sys.executable, script(job))
        if result.returncode:
            return f"status {result.returncode}: {result.stderr[-500:]}"
        if result.stdout != expected:
            return f"printed {result.stdout!r}, not {expected!r}"
        ranks = json.loads(Path(folder, "run.json").read_text())["ranks"]
    if not ranks or any([window["kind"] for window in rank["windows"]] != ["light", "detail"] for rank in ranks):
        return f"windows are missing: {[rank['notes'] for rank in ranks]}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--parallel", type=int, default=os.cpu_count())
    options = parser.parse_args()
    failures = 0
    with ThreadPoolExecutor(options.parallel) as pool:
        pending = {}
        for job, plain in zip(options.jobs, pool.map(run, map(script, options.jobs)), strict=True):
            if plain.returncode:
                print(f"{job} fails without the recorder: {plain.stderr[-500:]}", flush=True)
                failures += 1
            else:
                pending[job] = [pool.submit(problem, job, plain.stdout) for _ in range(options.runs)]
        for job, runs in pending.items():
            problems = [found for each in runs if (found := each.result())]
            print(f"{job}: {len(problems)} of {options.runs} runs failed", *set(problems), sep="\n  ", flush=True)
            failures += len(problems)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

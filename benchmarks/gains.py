"""Predicted gains against measured ones, for each job in examples/faults and its mended twin.

    python benchmarks/gains.py [--rounds N] [--keep FOLDER] [JOB...]

The gain is measured by each job's own timer, in plain runs that take turns. With --rounds 0 it is the
difference of the two recordings' unprofiled steps, which halves the number of runs.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torchwhy

FAULTS = Path(__file__).parent.parent / "examples" / "faults"


def jobs(device):
    return [path for path in sorted(FAULTS.glob("*.py")) if device in path.read_text().partition("\n")[0].split()[3:]]


def fault_line(job):
    return next((n for n, line in enumerate(job.read_text().splitlines(), 1) if line.endswith("# fault")), None)


def record(job, folder, *arguments):
    if not folder.exists():
        command = [sys.executable, "-m", "torchwhy", "run", "--stop", "-o", folder, job, *arguments]
        subprocess.run(command, check=True, capture_output=True)
    return torchwhy.explain(folder)


def plain_ms(job, *arguments):
    command = [sys.executable, job, "--seconds", "2", *arguments]
    return float(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[0])


def report(name, rule, slow, twin, before_ms, after_ms, line=None):
    """Prints one row. Returns the error as a share of the step and whether the range held, if there is an estimate."""
    found = next((finding for finding in slow.findings if finding.rule == rule), None)
    right = found and found is slow.findings[0] and (line is None or (found.where and found.where.line == line))
    silent = all(finding.rule != rule for finding in twin.findings)
    # As shares of each run's own step, because the machine's speed drifts between runs.
    measured = 1 - after_ms / before_ms
    cells, outcome = ["none", "", ""], None
    if found and found.gain_range_ms:
        low, gain, high = (ms / slow.step_ms for ms in (found.gain_range_ms[0], found.gain_ms, found.gain_range_ms[1]))
        outcome = abs(gain - measured), low <= measured <= high, high - low
        cells = [f"{gain:.0%} ({low:.0%} to {high:.0%})", f"{outcome[0]:.0%}", "yes" if outcome[1] else "**no**"]
    checks = ["yes" if check else "**no**" for check in (right, silent)]
    print("|", " | ".join([f"`{name}`", f"{before_ms:.3g}", f"{measured:.0%}", *cells, *checks]), "|", flush=True)
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="keep the recordings here, and reuse those that are there")
    parser.add_argument("--device", choices=["cpu", "gpu"], help="by default the one that the jobs would use")
    options = parser.parse_args()
    probe = "import torch; print('gpu' if torch.cuda.is_available() else 'cpu')"
    device = options.device or subprocess.check_output([sys.executable, "-c", probe], text=True).strip()

    names = {Path(name).stem for name in options.names}
    if unknown := names - {job.stem for job in jobs(device)}:
        sys.exit(f"No job in {FAULTS} is named {' or '.join(unknown)} and begins with `# Runs on: {device}`.")
    print("| Job | Step, ms | Measured gain | Predicted | Error | In range | Top finding, right line | Twin silent |")
    print("|---|---|---|---|---|---|---|---|")
    outcomes = []
    with tempfile.TemporaryDirectory() as scratch:
        for job in (job for job in jobs(device) if not names or job.stem in names):
            folder = (options.keep or Path(scratch)) / job.stem
            slow, twin = record(job, folder / "slow"), record(job, folder / "fixed", "--fixed")
            rounds = [(plain_ms(job), plain_ms(job, "--fixed")) for _ in range(options.rounds)]
            times = map(statistics.median, zip(*rounds, strict=True)) if rounds else (slow.step_ms, twin.step_ms)
            outcomes.append(report(job.stem, job.stem.replace("_", "-"), slow, twin, *times, fault_line(job)))
    if (corpus := os.environ.get("TORCHWHY_CORPUS")) and not options.names:
        slow, twin = (torchwhy.explain(Path(corpus, f"kineto/resnet50_v100_workers{n}.json.gz")) for n in (0, 4))
        outcomes.append(report("kineto/resnet50_v100", "dataloader-wait", slow, twin, slow.step_ms, twin.step_ms))
    if not any(outcomes):
        return
    errors, held, widths = zip(*filter(None, outcomes), strict=True)
    print(
        f"\nMedian error: {statistics.median(errors):.1%} of the step. Ranges that hold: {sum(held)} of {len(held)}. "
        f"Median width of a range: {statistics.median(widths):.0%} of the step."
    )


if __name__ == "__main__":
    main()

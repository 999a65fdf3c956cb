"""How often `diff` raises a false alarm, how often it catches a planted slowdown, and what it costs.

    python benchmarks/diff.py [--trials N] [--keep FOLDER]

The trials are spread over the models and plants of diff_job.py, with one run a side. Each model's runs form a
chain, plain and planted by turns, so a plain run is compared with the next plain one and with the planted one
between them. With --keep, runs that are already there are not recorded again.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from torchwhy import diff

JOB = Path(__file__).with_name("diff_job.py")
MODELS = ["mlp", "tiny", "conv", "encoder"]
PLANTS = ["sleep", "python", "operators"]
GATE_PERCENT = 5
TORCHWHY = [sys.executable, "-m", "torchwhy"]
LARGE_TRACES = ["kineto/resnet50_v100_workers0.json.gz", "kineto/resnet50_v100_workers4.json.gz"]


def record(folder, *arguments):
    if not (folder / "run.json").exists():
        subprocess.run([*TORCHWHY, "run", "--stop", "-o", folder, JOB, *arguments], check=True, capture_output=True)
    return folder


def planted_line(plant):
    return next(n for n, line in enumerate(JOB.read_text().splitlines(), 1) if line.endswith(f"# {plant}"))


def trials(folder, count):
    """Each trial's model, its comparison with itself, and its plant with that comparison."""
    for trial in sorted(range(count), key=lambda trial: trial % len(MODELS)):
        turn, model = divmod(trial, len(MODELS))
        model, plant = MODELS[model], PLANTS[trial % len(PLANTS)]
        plain = record(folder / model / f"plain{turn}", model)
        planted = record(folder / model / f"{plant}{turn}", model, plant)
        again = record(folder / model / f"plain{turn + 1}", model)
        yield model, diff(plain, again), plant, diff(plain, planted)


def row(name, outcomes):
    itself, planted = [each[1] for each in outcomes], [each[3] for each in outcomes]
    caught = [(plant, each) for _, _, plant, each in outcomes if each.is_slower_by(GATE_PERCENT)]
    blamed = sum(bool(each.blame) and each.blame.where.line == planted_line(plant) for plant, each in caught)
    measured = [each.measured_ratio for each in itself]
    cells = [
        name,
        len(outcomes),
        f"{min(measured):.2f} to {max(measured):.2f}",
        ", ".join(f"{count} {verdict}" for verdict, count in Counter(each.verdict for each in itself).most_common()),
        sum(each.is_slower_by(GATE_PERCENT) for each in itself),
        len(caught),
        blamed,
        f"{statistics.median(each.ratio for each in planted):.2f}",
    ]
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def seconds(*arguments):
    def once():
        start = time.perf_counter()
        subprocess.run([*TORCHWHY, *arguments], check=True, capture_output=True)
        return time.perf_counter() - start

    return min(once() for _ in range(3))


def cost(name, a, b):
    explaining, comparing = seconds("explain", a) + seconds("explain", b), seconds("diff", a, b)
    print(f"| {name} | {explaining:.2f} | {comparing:.2f} | {comparing / explaining:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--keep", type=Path, help="keep the recordings here, and reuse those that are there")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        outcomes = list(trials(folder, options.trials))
        print(
            "| Model | Trials | Against itself: measured ratio | Verdicts | Gate tripped "
            "| 15% planted: gate tripped | And line right | Median ratio |"
        )
        print("|---|---|---|---|---|---|---|---|")
        for model in MODELS[: options.trials]:
            row(f"`{model}`", [each for each in outcomes if each[0] == model])
        row("All", outcomes)

        print("\n| Sides | `explain` of both, s | `diff`, s | Ratio |\n|---|---|---|---|")
        cost("Two run folders", folder / "mlp" / "plain0", folder / "mlp" / "plain1")
        if corpus := os.environ.get("TORCHWHY_CORPUS"):
            cost("`kineto/resnet50_v100`", *(Path(corpus, name) for name in LARGE_TRACES))
            cost("`tracelens/xdit_sd3.5` twice", *[Path(corpus, "tracelens/xdit_sd3.5.json.gz")] * 2)


if __name__ == "__main__":
    main()

"""What recording costs a job outside its windows, and how true the reported step time is.

    python benchmarks/recorder.py [--rounds 5] [--device cuda] [--models tiny-train large-train]

Each round runs a model plain and then recorded. Ratios are medians over the rounds, with their range;
"plain again" is the same ratio between two plain runs, which shows the noise of the machine.
Page faults are per step, plain and after recording. Where they differ, so does the layout of the heap, which
decides how much freed memory the C library hands back to the system in every step.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

# Width, layers, batch size, and whether it trains.
MODELS = {
    "tiny-train": (8, 20, 4, True),
    "tiny-infer": (8, 20, 4, False),
    "large-train": (1024, 4, 256, True),
}
GPU_SCALE = 4
MEASURED_SECONDS = 2.0


class Step(NamedTuple):
    seconds: float
    page_faults: float


def page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def job(name: str, device: str, folder: Path) -> None:
    """Step until the recording is over, if there is one, and then time the steps."""
    import torch

    width, layers, batch, trains = MODELS[name]
    if device == "cuda" and name.startswith("large"):
        width, batch = width * GPU_SCALE, batch * GPU_SCALE
    torch.set_num_threads(1)
    torch.set_grad_enabled(trains)
    parts = [part for _ in range(layers) for part in (torch.nn.Linear(width, width), torch.nn.Tanh())]
    model = torch.nn.Sequential(*parts).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6) if trains else None
    inputs = torch.randn(batch, width, device=device)

    def run_for(seconds: float) -> Step:
        faults, start, steps = page_faults(), time.perf_counter(), 0
        while time.perf_counter() - start < seconds:
            outputs = model(inputs)
            if optimizer is not None:
                outputs.sum().backward()
                optimizer.step()
                optimizer.zero_grad()
            steps += 1
        if device == "cuda":
            torch.cuda.synchronize()
        return Step((time.perf_counter() - start) / steps, (page_faults() - faults) / steps)

    run_for(1.0)
    while not (folder / "run.json").exists():
        run_for(2.0)
    (folder / "step").write_text(json.dumps(run_for(MEASURED_SECONDS)))


def measure(name: str, device: str, recorded: bool) -> tuple[Step, dict]:
    """The mean step after any recording, and what was recorded."""
    from torchwhy.record.launch import launch
    from torchwhy.record.plan import Plan

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        command = [sys.executable, __file__, "--device", device, "--models", name, "--job-in", temporary]
        if recorded:
            launch(command, folder, Plan(), len, str)
        else:
            (folder / "run.json").write_text('{"ranks": [{}]}')
            subprocess.run(command, check=True)
        step = Step(*json.loads((folder / "step").read_text()))
        return step, json.loads((folder / "run.json").read_text())["ranks"][0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--job-in", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job_in:
        job(options.models[0], options.device, options.job_in)
        return
    print("| Model | Plain step | After recording | Reported step | Light window | Plain again | Page faults |")
    print("|---|---|---|---|---|---|---|")
    for name in options.models:
        plain = [measure(name, options.device, recorded=False)[0]]
        rounds, recorded = [], []
        for _ in range(options.rounds):
            after, rank = measure(name, options.device, recorded=True)
            plain.append(measure(name, options.device, recorded=False)[0])
            reported = rank["baseline_total_ns"] / len(rank["baseline_ns"]) / 1e9
            light = rank["windows"][0]
            profiled = ((light["device_end_ns"] or light["end_ns"]) - light["start_ns"]) / len(light["steps"])
            around, again = (plain[-2].seconds + plain[-1].seconds) / 2, plain[-1].seconds / plain[-2].seconds
            rounds.append((after.seconds / around, reported / around, profiled / 1e9 / around, again))
            recorded.append(after)
        cells = [f"{median(each):.3f} ({min(each):.2f}-{max(each):.2f})" for each in zip(*rounds, strict=True)]
        cells.append(", ".join(f"{median(step.page_faults for step in each):.0f}" for each in (plain, recorded)))
        plain_ms = median(step.seconds for step in plain) * 1e3
        print(f"| {name} | {plain_ms:.3f} ms | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

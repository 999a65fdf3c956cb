"""Every reading command and library call, on inputs of every kind, as ratios to `json.load` of the same text.

    TORCHWHY_CORPUS=... python benchmarks/commands.py [--rivals PYTHON] [--runs N] [KIND...]

PYTHON has torch-tb-profiler and gpu-idle; `make bench` makes that environment.
"""

import argparse
import gzip
import subprocess
import sys
from pathlib import Path

import inputs
import shapes
from scale import made, real
from speed import TORCHWHY, heading, measure, row, side_by_side

LOAD_ALL = """
import gzip, json, pathlib, sys
path = pathlib.Path(sys.argv[1])
for file in path.glob("rank*") if path.is_dir() else [path]:
    json.load(gzip.open(file) if file.suffix == ".gz" else open(file))
"""
TB_PROFILER = """
import sys, tempfile
from torch_tb_profiler.profiler.data import RunProfileData
from torch_tb_profiler.profiler.run_generator import RunGenerator
with tempfile.TemporaryDirectory() as cache:
    RunGenerator("worker", 0, RunProfileData.parse("worker", 0, sys.argv[1], cache)).generate_run_profile()
"""


def compressed(path):
    (packed := inputs.WORK / f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes(), 6))
    return packed


def kinds():
    """Each kind's input, and the text that `json.load` is timed on where it cannot read that input."""
    kernels = real("hta/nccl_args_one_rank", 6)
    return {
        "small": lambda: (real("param/dlrm_8ranks/rank0", 1), None),
        "stack-heavy": lambda: (real("tracelens/b200_eager", 4), None),
        "kernel-heavy": lambda: (real("luatil-compile/1_compile_bs4", 16), None),
        "memory-heavy": lambda: (made(inputs.recorded_with_memory, 10**5), None),
        "compressed": lambda: (made(compressed, real("kvcache-l40s/before", 12)), None),
        "broken": lambda: (made(inputs.broken, kernels), kernels),
        "8 ranks": lambda: (made(inputs.as_stated_ranks, real("hta/nccl_args_one_rank", 1), 8), None),
        "a million names": lambda: (made(shapes.written, "labels with distinct names", 10**6), None),
    }


def calls(path):
    def python(call):
        return [sys.executable, "-c", f"import sys, torchwhy; torchwhy.{call}", path]

    return {
        "`explain`": [TORCHWHY, "explain", path],
        "`table`": [TORCHWHY, "table", path],
        "`table --tree`": [TORCHWHY, "table", path, "--tree"],
        "`efficiency`": [TORCHWHY, "efficiency", path],
        "`report`": [TORCHWHY, "report", path, "-o", inputs.WORK / "report.html"],
        "`export`": [TORCHWHY, "export", path, "-o", inputs.WORK / "export.json"],
        "`diff`, with itself": [TORCHWHY, "diff", path, path],
        "`explain()`": python("explain(sys.argv[1])"),
        "`load().host`": python("load(sys.argv[1]).host"),
        "`critical_path()`": python("critical_path(sys.argv[1])"),
    }


def works(command):
    return subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rivals")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("kinds", nargs="*")
    options = parser.parse_args()
    rivals = {}
    if options.rivals:
        rivals = {
            "gpu-idle": [Path(options.rivals).with_name("gpu-idle")],
            "torch-tb-profiler": [options.rivals, "-c", TB_PROFILER],
        }
    heading("Input", "MB", "`json.load`", *calls(""), *rivals)
    for kind, make in kinds().items():
        if options.kinds and kind not in options.kinds:
            continue
        path, clean = make()
        # Only `efficiency` may refuse an input: one without shapes.
        ours = {name: call for name, call in calls(path).items() if name != "`efficiency`" or works(call)}
        base, *times = (
            took
            for took, _ in side_by_side(options.runs, [sys.executable, "-c", LOAD_ALL, clean or path], *ours.values())
        )
        ratios = dict(zip(ours, times, strict=True))
        for name, command in rivals.items():
            if took := measure([*command, path], must_work=False):
                ratios[name] = took[0]
        size = sum(file.stat().st_size for file in (path.glob("rank*") if path.is_dir() else [path]))
        cells = (f"{ratios[name] / base:.2f}" if name in ratios else "-" for name in (*calls(""), *rivals))
        row(kind, f"{size / 1e6:.0f}", f"{base:.2f} s", *cells)


if __name__ == "__main__":
    main()

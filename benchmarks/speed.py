"""Times whole processes side by side, and prints the tables of docs/benchmarks.md.

    TORCHWHY_CORPUS=... python benchmarks/speed.py [--hta PYTHON] [--runs N]

PYTHON has HolisticTraceAnalysis 0.5.0 and pandas 2; `make bench` makes that environment.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import inputs

TORCHWHY = str(Path(sys.executable).with_name("torchwhy"))
JSON_LOAD = "import json, sys; json.load(open(sys.argv[1]))"
GZIP_LOAD = "import gzip, json, sys; json.load(gzip.open(sys.argv[1]))"
LIBRARY = "import sys, torchwhy; print(torchwhy.explain(sys.argv[1]))"
HTA = """
import sys
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir=sys.argv[1])
analysis.get_temporal_breakdown(visualize=False)
analysis.get_idle_time_breakdown(ranks=list(analysis.t.traces), visualize=False)
analysis.get_gpu_kernel_breakdown(visualize=False)
"""
LARGE = [
    ("tracelens/xdit_sd3.5", 1, "Python stacks"),
    ("odd/amd_merged_ranks_one_file", 1, "four ranks, indented"),
    ("kineto/resnet50_v100_workers0", 2, "2021 format, indented"),
    ("hta/ns_resolution_ondemand", 4, "epoch times with nanoseconds"),
    ("hta/nccl_args_one_rank", 6, "kernel-heavy"),
    ("tracelens/vllm_decode_fullgraph_capture", 2, "stacks, no steps"),
]


def measure(command, must_work=True):
    """Seconds, and the peak resident megabytes of the largest process."""
    env = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=env)
    _, status, usage = os.wait4(process.pid, 0)
    if status and must_work:
        sys.exit(f"failed: {command}")
    return None if status else (time.perf_counter() - start, usage.ru_maxrss / 1024)


def side_by_side(runs, *commands):
    """The median time and memory of each command. They take turns, after one round to warm the caches."""
    rounds = [[measure(command) for command in commands] for _ in range(runs + 1)][1:]
    return [[statistics.median(figure) for figure in zip(*each, strict=True)] for each in zip(*rounds, strict=True)]


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def heading(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))


def against_json_load(runs, traces):
    heading(
        "Trace",
        "MB",
        "`json.load`",
        "`explain`",
        "Ratio",
        "With options",
        "From Python",
        "`table`",
        "Peak MB, ours : theirs",
    )
    for title, path in traces:
        load = [sys.executable, "-c", GZIP_LOAD if path.suffix == ".gz" else JSON_LOAD, path]
        ours = (
            [TORCHWHY, "explain", path],
            [TORCHWHY, "explain", path, "--price", "1"],
            [sys.executable, "-c", LIBRARY, path],
            [TORCHWHY, "table", path],
        )
        (base, base_mb), (took, mb), *others = side_by_side(runs, load, *ours)
        ratios = f"**{took / base:.2f}**", *(f"{other / base:.2f}" for other, _ in others)
        row(
            title,
            f"{path.stat().st_size / 1e6:.0f}",
            f"{base:.2f} s",
            f"{took:.2f} s",
            *ratios,
            f"{mb:.0f} : {base_mb:.0f}",
        )


def against_hta(python, traces):
    heading("Trace", "MB", "HolisticTraceAnalysis", "`explain`", "Times faster", "Peak MB, ours : theirs")
    for title, path, runs in traces:
        (base, base_mb), (took, mb) = side_by_side(runs, [python, "-c", HTA, path.parent], [TORCHWHY, "explain", path])
        size = f"{path.stat().st_size / 1e6:.0f}"
        row(title, size, f"{base:.2f} s", f"{took:.2f} s", f"**{base / took:.1f}**", f"{mb:.0f} : {base_mb:.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hta")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    corpus = os.environ.get("TORCHWHY_CORPUS")

    def real(name, times):
        # In another process: a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            return pool.submit(inputs.repeated, Path(corpus, f"{name}.json.gz"), times).result()

    recording, key_averages, events = inputs.recorded()
    traces = [("Recorded here: small CPU operators", recording)]
    if corpus:
        traces += [(f"`{name}`{f' x{times}' * (times > 1)}: {kind}", real(name, times)) for name, times, kind in LARGE]
        traces += [("`tracelens/xdit_sd3.5`, gzipped", Path(corpus, "tracelens/xdit_sd3.5.json.gz"))]
    against_json_load(options.runs, traces)

    heading("Events", "`key_averages().table()`", "`table`", "Times faster")
    ((took, _),) = side_by_side(options.runs, [TORCHWHY, "table", recording])
    row(f"{events:,}", f"{key_averages:.1f} s", f"{took:.2f} s", f"**{key_averages / took:.0f}**")

    if corpus and options.hta:
        small = "`param/dlrm_8ranks/rank0`", real("param/dlrm_8ranks/rank0", 1), options.runs
        against_hta(options.hta, [small, ("`tracelens/xdit_sd3.5` x10", real("tracelens/xdit_sd3.5", 10), 1)])


if __name__ == "__main__":
    main()

"""Fuzzes traces, snapshots and run folders through each command that reads. Each must answer or raise TorchwhyError.

    pip install atheris
    python scripts/fuzz.py WORK_FOLDER [-max_total_time=600]

An input that fails is kept in WORK_FOLDER/failures, one for each place that raised, and the search goes on.
"""

import json
import random
import re
import shutil
import sys
import traceback
import warnings
from pathlib import Path

import atheris

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests"))

with atheris.instrument_imports(include=["torchwhy"]):
    import torchwhy
    import torchwhy.api.diff
    import torchwhy.api.export
    import torchwhy.api.ranks
    import torchwhy.api.report
    import torchwhy.read.assemble
    import torchwhy.read.run_folder
    import torchwhy.read.snapshot

WORK = Path(sys.argv.pop(1))
STORED_RUN = ROOT / "tests/fixtures/runs/format-1"
# An input with this seam holds these files, which take their place in a copy of the stored run.
SEAM, RUN_FILES = b"\n=====\n", ("run.json", "rank0.detail0.log.json", "rank0.out-of-memory.json")
VIEWS = ("operator", "kernel", "shape", "annotation", "module", "function", "line", "phase", "memory")
_SCALAR = re.compile(rb'(?<=[:\[,]) ?(?:-?\d[\d.]*|"[^"]*"(?!:))')
_ODD = b'0 -1 1e308 1e-9 4294967296 null true [] {} "" [[]] %d %d %d' % (2**63 - 1, -(2**63), 10**23)


def seeds():
    from builder import random_trace, training_trace
    from ranks import play
    from test_generation import Loop, requests
    from test_memory import Heap

    traces = [
        training_trace(),
        play(2, 3)[0],
        requests(Loop(), 2, 3),
        *(random_trace(random.Random(n)) for n in range(4)),
    ]
    traces.append(Heap().repeat(lambda job: job.free(job.make(64)) or job.make(4), 4))
    merged = play(2, 3)
    merged[0].events += [event | {"pid": event["pid"] or 1} for event in merged[1].events]
    texts = [trace.text().encode() for trace in (*traces, merged[0])]
    return [*texts, (STORED_RUN / "rank0.snapshot.pickle").read_bytes(), *run_seeds()]


def run_seeds():
    """The stored run as it is, then with the keys that it lacks."""
    run, log = (json.loads((STORED_RUN / name).read_text()) for name in RUN_FILES[:2])

    def joined(*parts):
        return SEAM.join(json.dumps(part).encode() for part in parts)

    yield joined(run, log)
    site = {"file": "train.py", "line": 45, "source": "loss.backward()"}
    failure = {"uses": {"other": 4096}, "variables": [{"name": "x", "holds": "list", "bytes": 4096}], "site": site}
    yield joined(run, log, failure | {"requested_bytes": 512, "device": 0, "reserved_bytes": 8192, "free_bytes": 64})
    tensors = [[512, 4096, 0, "parameters"], [8192, 4096, -1, "other"]]
    yield joined(run, log | {"tensors": [tensors, tensors], "first_tensors": [5, tensors]})
    rank = run["ranks"][0]
    yield joined(run | {"ranks": [rank | {"rank": number, "world_size": 2} for number in range(2)]}, log)
    passes = {"lengths": [9, 1, 1], "pass_ns": rank["baseline_ns"][:3], "profiled": [False] * 3}
    request = {"start_ns": rank["windows"][0]["start_ns"], "batch": 1, "encoded": 0, "whole": True, "padding": 0}
    yield joined(run | {"ranks": [rank | {"requests": [request | passes] * 2}]}, log)


def written(data):
    if SEAM not in data:
        (WORK / "input").write_bytes(data)
        return WORK / "input"
    shutil.rmtree(WORK / "run", ignore_errors=True)
    shutil.copytree(STORED_RUN, WORK / "run")
    for name, part in zip(RUN_FILES, data.split(SEAM), strict=False):
        (WORK / "run" / name).write_bytes(part)
    return WORK / "run"


def mutate(data, max_size, seed):
    """Mostly swap a value, so that the text stays JSON and reaches the analysis."""
    rng, scalars = random.Random(seed), list(_SCALAR.finditer(data))
    if not scalars or rng.random() < 0.3:
        return atheris.Mutate(data, max_size)
    old, new = rng.choice(scalars), rng.choice([rng.choice(_ODD.split()), rng.choice(scalars)[0]])
    everywhere = rng.random() < 0.2 and len(old[0]) > 3
    return (data.replace(old[0], new) if everywhere else data[: old.start()] + new + data[old.end() :])[:max_size]


def try_input(data):
    path, rng = written(data), random.Random(data)
    try:
        result = torchwhy.explain(path, price=1)
        str(result), result.to_json(), result.to_markdown()
        assert abs(sum(result.ledger_ms.values()) - result.step_ms) <= 1e-6 * max(result.step_ms, 1)
        match rng.choice(["report", "export", "diff", "efficiency", "table", "table"]):
            case "report":
                torchwhy.report(path).save(WORK / "report.html")
            case "export":
                json.loads(torchwhy.export(path, WORK / "export.json").read_bytes())
            case "diff":
                other = STORED_RUN if path.is_dir() else WORK / "corpus" / "seed-0"
                compared = torchwhy.diff(*rng.sample([path, path, other], 2))
                str(compared), compared.to_json(), compared.to_markdown(), compared.to_html()
            case "efficiency":
                str(torchwhy.efficiency(path))
            case "table":
                str(torchwhy.table(path, by=rng.choice(VIEWS), tree=rng.random() < 0.2))
    except torchwhy.TorchwhyError:
        pass
    except Exception as error:
        place = [frame for frame in traceback.extract_tb(error.__traceback__) if "torchwhy" in frame.filename] or [None]
        name = f"{Path(place[-1].filename).stem}-{place[-1].lineno}" if place[-1] else "result"
        if not (kept := WORK / "failures" / name).exists():
            kept.write_bytes(data)
            print(f"FAILED at {name}: {error!r}", flush=True)


if __name__ == "__main__":
    for folder in ("corpus", "failures"):
        (WORK / folder).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (WORK / "corpus" / f"seed-{number}").write_bytes(seed)
    warnings.simplefilter("error", RuntimeWarning)  # NumPy's, which users would see
    atheris.Setup(
        [*sys.argv, f"-artifact_prefix={WORK}/failures/", "-timeout=20", str(WORK / "corpus")],
        try_input,
        custom_mutator=mutate,
    )
    atheris.Fuzz()

"""Fuzzes the reader, its repairs and the snapshot loader: any input must give an answer or a TorchwhyError.

    pip install atheris
    python scripts/fuzz.py WORK_FOLDER [-max_total_time=600]

An input that fails is kept in WORK_FOLDER/failures, one for each place that raised, and the search goes on.
"""

import random
import re
import sys
import traceback
import warnings
from pathlib import Path

import atheris

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests"))

with atheris.instrument_imports(include=["torchwhy"]):
    import torchwhy
    import torchwhy.api.jobs
    import torchwhy.api.report
    import torchwhy.read.assemble
    import torchwhy.read.snapshot

WORK = Path(sys.argv.pop(1))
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
    return [*texts, (ROOT / "tests/fixtures/runs/format-1/rank0.snapshot.pickle").read_bytes()]


def mutate(data, max_size, seed):
    """Mostly swap a value, so that the text stays JSON and reaches the analysis."""
    rng, scalars = random.Random(seed), list(_SCALAR.finditer(data))
    if not scalars or rng.random() < 0.3:
        return atheris.Mutate(data, max_size)
    old, new = rng.choice(scalars), rng.choice([rng.choice(_ODD.split()), rng.choice(scalars)[0]])
    everywhere = rng.random() < 0.2 and len(old[0]) > 3
    return (data.replace(old[0], new) if everywhere else data[: old.start()] + new + data[old.end() :])[:max_size]


def try_input(data):
    (path := WORK / "input").write_bytes(data)
    try:
        result = torchwhy.explain(path, price=1)
        str(result), result.to_json(), result.to_markdown()
        assert abs(sum(result.ledger_ms.values()) - result.step_ms) <= 1e-6 * max(result.step_ms, 1)
        if len(data) % 4 == 0:
            torchwhy.report(path).save(WORK / "report.html")
        view = ["operator", "kernel", "shape", "annotation", "memory", "phase"][len(data) % 6]
        str(torchwhy.table(path, by=view, tree=len(data) % 5 == 0))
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

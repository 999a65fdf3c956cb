"""The child process of a lab: records one trial for each line of JSON on its input, and answers on its output.

One process serves all trials, since starting torch takes longer than most of them.
"""

from __future__ import annotations

import gc
import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

WARM_UP_CALLS = 3
COLD_STEPS = 10  # the recorder keeps a job's first steps only if the job ends soon after them
LEAST_STEPS, LEAST_REQUESTS = 10, 2  # even when time is up


def main() -> None:
    script = Path(sys.argv[1])
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    # The recorder needs only torch, so it loads in a Python that does not have torchwhy.
    sys.path[0] = str(script.parent)
    sys.path.append(str(Path(__file__).parents[3]))
    sys.argv = [str(script)]

    def answer(action: Any, *arguments: Any) -> None:
        try:
            reply = action(*arguments)
        except Exception as error:
            missing = error.name if isinstance(error, ModuleNotFoundError) else None
            reply = {"error": f"{type(error).__name__}: {error}", "missing": missing}
        print(json.dumps(reply), file=answers)

    answer(_describe)
    for line in sys.stdin:
        answer(_record, script.stem, json.loads(line))
    gc.freeze()  # Collecting torch's objects on the way out takes about a second.


def _describe() -> dict[str, Any]:
    import torch

    gpu = torch.cuda.is_available()
    return {"gpu": gpu, "bf16": gpu and torch.cuda.is_bf16_supported(including_emulation=False)}


def _record(job: str, order: dict[str, Any]) -> dict[str, Any]:
    import torch

    from torchwhy.record.block import BlockRecorder

    steps, gpu = order["steps"], torch.cuda.is_available()
    least = LEAST_REQUESTS if steps == "found" else LEAST_STEPS
    dtype = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[order["dtype"]]
    fence: Callable[[], None] = torch.cuda.synchronize if gpu else torch.cpu.synchronize
    torch.manual_seed(0)
    if order["threads"]:  # The same for all trials of a lab.
        torch.set_num_threads(order["threads"])
    facts: dict[str, Any] = {}
    with _load(job).experiment("cuda" if gpu else "cpu", dtype, facts, **order["options"]) as step:
        fence()
        if steps != "cold":
            start = time.perf_counter()
            step()
            fence()
            facts["first_call_ms"] = (time.perf_counter() - start) * 1000
            for _ in range((WARM_UP_CALLS - 1) * (steps != "found")):
                step()
            fence()
        Path(order["folder"]).mkdir()
        recorder = BlockRecorder(Path(order["folder"]))
        begun, queued = time.monotonic(), _queued_seconds()
        deadline = begun + order["seconds"]
        recorder.start()
        try:
            done = 0
            while recorder.wants_more() and (done < least or time.monotonic() < deadline):
                step()
                if steps != "found":
                    recorder.step()
                done += 1
                if done == COLD_STEPS and steps == "cold":
                    break
        finally:
            recorder.stop()
        waits = [seconds - queued.get(thread, 0) for thread, seconds in _queued_seconds().items()]
        facts["queued_share"] = max(waits, default=0) / (time.monotonic() - begun)
    return facts


def _queued_seconds() -> dict[Path, float]:
    """How long each thread has waited for a free core. Only Linux tells."""
    seconds = {}
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError, IndexError, ValueError):
            seconds[path] = int(path.read_text().split()[1]) / 1e9
    return seconds


def _load(job: str) -> Any:
    """Without leaving a __pycache__ among the results."""
    if job not in sys.modules:
        before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            importlib.import_module(job)
        finally:
            sys.dont_write_bytecode = before
    return sys.modules[job]


if __name__ == "__main__":
    main()

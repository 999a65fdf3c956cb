"""Runs jobs in real subprocesses, plain or recorded, and reads what they leave."""

import gzip
import json
import os
import subprocess
import sys
import textwrap
from bisect import bisect_right
from dataclasses import dataclass
from pathlib import Path

JOBS = Path(__file__).parent / "jobs"
SOURCE = Path(__file__).parents[2] / "src"
# Set this to another environment's Python to try the recorder on its torch.
PYTHON = os.environ.get("JOB_PYTHON", sys.executable)
TIMEOUT = 240

_LAUNCH = """
import json, sys
from pathlib import Path
sys.path.insert(0, sys.argv[1])
from torchwhy.record.launch import launch
from torchwhy.record.plan import Plan

folder = Path(sys.argv[2])
def log(event):
    with folder.with_name("events").open("a") as file:
        print(event, file=file)
status = launch(sys.argv[4:], folder, Plan(**json.loads(sys.argv[3])), log, lambda _: log("recorded"))
log(f"status {status}")
"""

LOOP = """\
import os, sys, time
import torch
torch.set_num_threads(1)
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
def step():
    model(torch.ones(4)).sum().backward()
    optimizer.step()
"""
# Makes no optimizer, which saves the seconds that importing Dynamo takes.
INFERENCE = """\
import os, sys, time
import torch
torch.set_num_threads(1)
model = torch.nn.Linear(4, 4)
def step():
    model(torch.ones(4))
"""


@dataclass
class Recording:
    folder: Path
    stdout: str
    stderr: str

    @property
    def events(self):
        return self.folder.with_name("events").read_text().splitlines()

    @property
    def status(self):
        return int(self.events[-1].removeprefix("status "))

    @property
    def run(self):
        return json.loads((self.folder / "run.json").read_text())

    @property
    def rank(self):
        (rank,) = self.run["ranks"]
        return rank

    @property
    def notes(self):
        return {note["code"] for note in self.rank["notes"]}

    @property
    def kinds(self):
        return [window["kind"] for window in self.rank["windows"]]

    def window(self, kind):
        return next(window for window in self.rank["windows"] if window["kind"] == kind)

    def spans(self, window):
        """The name and start of each operator and label inside a window, in order."""
        trace = json.loads(gzip.decompress((self.folder / window["trace"]).read_bytes()))
        spans = [
            (trace["baseTimeNanoseconds"] + round(event["ts"] * 1000), event["name"])
            for event in trace["traceEvents"]
            if event.get("cat") in ("cpu_op", "user_annotation")
        ]
        # The profiler's clock and the wall clock can differ by some microseconds.
        return [(time, name) for time, name in sorted(spans) if time - window["start_ns"] >= -50_000]

    def names(self, window):
        return [name for _, name in self.spans(window)]

    def log(self, window):
        return json.loads((self.folder / window["log"]).read_text())

    def source_of(self, window, operator):
        """The text of the lines that were running when an operator started."""
        log, found = self.log(window), set()
        for time, name in self.spans(window):
            if name == operator and time < window["end_ns"]:
                site = log["lines"]["site"][bisect_right(log["lines"]["time_ns"], time) - 1]
                file, line, _ = log["sites"][site]
                found.add(self.run["sources"][file][str(line)] if site >= 0 else None)
        return found


def script(tmp_path, *parts, name="job.py"):
    path = tmp_path / name
    path.write_text("".join(map(textwrap.dedent, parts)))
    return str(path)


def plain(*arguments, env=None, **options):
    command = [PYTHON, *map(str, arguments)]
    environment = {**os.environ, **(env or {})}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=TIMEOUT, **options)


def start(tmp_path, *arguments, plan=None, env=None, python=PYTHON, **options):
    (tmp_path / "run").mkdir()
    launcher = [sys.executable, "-c", _LAUNCH, SOURCE, tmp_path / "run", json.dumps(plan or {})]
    return subprocess.Popen(
        [*launcher, python, *arguments],
        env={**os.environ, **(env or {})},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def finish(tmp_path, launcher, stdin=None):
    try:
        stdout, stderr = launcher.communicate(stdin, timeout=TIMEOUT)
    finally:
        launcher.terminate()
    assert launcher.returncode == 0, stderr
    return Recording(tmp_path / "run", stdout, stderr)


def record(tmp_path, *arguments, stdin=None, **options):
    return finish(tmp_path, start(tmp_path, *arguments, **options), stdin)

"""Builds small traces in Kineto's own layout. Times are microseconds, as start and end."""

import json
from contextlib import contextmanager
from decimal import Decimal

MAIN, AUTOGRAD = 100, 101
LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"


class TraceBuilder:
    def __init__(self, pid=100, rank=None, gpu=None, offset_us=0):
        self.pid, self.offset_us = pid, offset_us
        self.header = {
            "schemaVersion": 1,
            "deviceProperties": [{"id": 0, "name": gpu, "computeMajor": 9}] if gpu else [],
        }
        if rank is not None:
            self.header["distributedInfo"] = {"backend": "nccl", "rank": rank}
        self.events = []
        self._ids = 0

    def add(self, cat, name, start, end, tid=MAIN, pid=None, **args):
        ts = Decimal(str(round(start, 3))) + self.offset_us
        dur = Decimal(str(round(end, 3))) - Decimal(str(round(start, 3)))
        pid = self.pid if pid is None else pid
        self.events.append(
            {"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": args}
        )
        return self

    def step(self, number, start, end, **args):
        return self.label(f"ProfilerStep#{number}", start, end, **args)

    def label(self, name, start, end, **args):
        return self.add("user_annotation", name, start, end, **args)

    def op(self, name, start, end, kernel=None, tid=MAIN, **args):
        """With `kernel=(start, end)` or `(start, end, name)`, the operator's second half launches one."""
        self.add("cpu_op", name, start, end, tid, **args)
        return self.launch((start + end) / 2, end, kernel, tid=tid) if kernel else self

    def launch(self, start, end, *kernels, name="cudaLaunchKernel", cat="kernel", tid=MAIN, device=0, stream=7):
        self._ids += 1
        self.call(name, start, end, tid=tid, correlation=self._ids)
        for kernel in kernels:
            self.kernel(*kernel, cat=cat, device=device, stream=stream, correlation=self._ids)
        return self

    def call(self, name, start, end, **args):
        return self.add("cuda_runtime", name, start, end, **args)

    def kernel(self, start, end, name="gemm", cat="kernel", device=0, stream=7, correlation=10**6, **args):
        return self.add(cat, name, start, end, tid=stream, pid=device, correlation=correlation, **args)

    def frame(self, name, start, end, **args):
        return self.add("python_function", name, start, end, **args)

    def text(self):
        header = "".join(f"  {json.dumps(key)}: {json.dumps(value)},\n" for key, value in self.header.items())
        events = ",\n".join(map(_kineto_text, self.events))
        return f'\n{{\n{header}  "traceEvents": [\n{events}\n  ],\n  "traceName": "test"\n}}'

    def write(self, path):
        path = path / "trace.json" if path.is_dir() else path
        path.write_text(self.text())
        return path

    def write_run(self, folder, lines=(), gc=(), baseline_us=None, **facts):
        """As a run folder. `lines` are (from this time, line number, source) in train.py."""
        folder = folder / "run"
        folder.mkdir(exist_ok=True)
        self.write(folder / "rank0.light0.json")
        marks = [event for event in self.events if event["name"].startswith("ProfilerStep#")]
        steps = [[int(mark["ts"] * 1000), int((mark["ts"] + mark["dur"]) * 1000)] for mark in marks]
        sites = list(dict.fromkeys(line for _, line, _ in lines))
        changes = {"tid": [MAIN] * len(lines), "time_ns": [int(time * 1000) for time, _, _ in lines]}
        log = {
            "sites": [["/job/train.py", line, "main"] for line in sites],
            "lines": {**changes, "site": [sites.index(line) for _, line, _ in lines]},
            "modules": {key: [] for key in ("paths", "classes", "tid", "start_ns", "end_ns", "path")},
        }
        (folder / "log.json").write_text(json.dumps(log))
        window = {"kind": "light", "trace": "rank0.light0.json", "log": "log.json", "steps": steps}
        window |= {"start_ns": steps[0][0], "end_ns": steps[-1][1], "gc": [[a * 1000, b * 1000, 2] for a, b in gc]}
        rank = {"rank": 0, "windows": [window], "facts": facts}
        if baseline_us:
            rank |= {"baseline_ns": [baseline_us * 1000] * 5, "baseline_total_ns": baseline_us * 5000}
        sources = {"/job/train.py": {line: source for _, line, source in lines}}
        run = {"format": 1, "program": "train.py", "sources": sources, "ranks": [rank]}
        (folder / "run.json").write_text(json.dumps(run))
        return folder


class Loop(TraceBuilder):
    """Plays out a job instead of placing its events: the host has a clock, and kernels queue behind each other."""

    def __init__(self, gpu="NVIDIA H100 80GB HBM3"):
        super().__init__(gpu=gpu)
        self.gpu, self.now, self.idle_from, self.lines, self.pauses, self.facts = gpu, 0, 0, [], [], None

    def repeat(self, body, steps=4):
        for number in range(steps):
            self.number, start = number, self.now
            body(self)
            self.step(number, start, self.now)
        return self

    def run(self, name, work=0, kernel="gemm", host=10, cat="kernel", size=None, **args):
        """An operator. Its work is a kernel on a GPU, and its own time on a CPU."""
        start = self.now
        self.now += host + (0 if self.gpu else work)
        self.op(name, start, self.now, **args)
        if self.gpu and work:
            self.launch(self.now - 5, self.now, name="cudaLaunchKernel" if cat == "kernel" else "cudaMemcpyAsync")
            begins = max(self.now, self.idle_from)
            self.idle_from = begins + work
            self.kernel(begins, self.idle_from, kernel, cat, correlation=self._ids, **({"bytes": size} if size else {}))

    def wait(self, us):
        self.now += us

    def sync(self, name="cudaStreamSynchronize", extra=5):
        start, self.now = self.now, max(self.now, self.idle_from) + extra
        self.call(name, start, self.now)

    def line(self, number, source):
        self.lines.append((self.now, number, source))

    @contextmanager
    def within(self, name, cat="cpu_op", **args):
        start = self.now
        self.now += 1
        yield
        self.now += 1
        self.add(cat, name, start, self.now, **args)

    def save(self, folder):
        if self.facts is None and not self.lines:
            return self.write(folder)
        return self.write_run(folder, self.lines, self.pauses, **(self.facts or {}))


def _kineto_text(event):
    def pairs(*keys):
        return ", ".join(f'"{key}": {json.dumps(event[key])}' for key in keys)

    return (
        f"  {{\n    {pairs('ph', 'cat', 'name', 'pid', 'tid')},\n"
        f'    "ts": {event["ts"]}, "dur": {event["dur"]},\n'
        f'    "args": {{\n      {json.dumps(event["args"])[1:-1]}\n    }}\n  }}'
    )


def training_trace(steps=4, layers=3, first=0, **options):
    """A GPU job that waits for its loader. Each step is 1000 us: 600 of input, then kernels of 20 us."""
    trace = TraceBuilder(gpu="Test GPU", **options)
    spacing = 390 / layers
    for number in range(first, first + steps):
        at = number * 1000
        trace.step(number, at, at + 1000).label(LOADER, at, at + 600)
        for layer in range(layers):
            start = at + 600 + layer * spacing
            kernel = (start + spacing / 4, start + spacing / 4 + 60 / layers)
            trace.op("aten::mm", start, start + spacing / 4, kernel=kernel, **{"Input Dims": [[8, 8], [8, 8]]})
    return trace


def random_trace(rng):
    """A job with arbitrary nesting, gaps, streams, lag and lost launches."""
    trace, now, free = TraceBuilder(), 0, [0, 0]
    on_gpu, marked = rng.random() < 0.7, rng.random() < 0.7

    def fill(depth, tid):
        nonlocal now
        for _ in range(rng.randint(0 if depth else 1, 4)):
            start = now = now + rng.choice([1, 2, 7.125, 40, 900])
            choice = rng.random()
            if on_gpu and choice < 0.35:
                stream = rng.randint(0, 1)
                now += rng.choice([1, 5])
                begins = max(free[stream] - 0.5, now + rng.choice([-1, 0, 3, 200]))
                free[stream] = begins + rng.choice([0, 1, 30, 2000])
                name, cat = rng.choice([("gemm", "kernel"), ("ncclKernel_x", "kernel"), ("Memcpy HtoD", "gpu_memcpy")])
                if rng.random() < 0.9:
                    trace.launch(start, now, (begins, free[stream], name), cat=cat, stream=stream, tid=tid)
                else:
                    trace.kernel(begins, free[stream], name, cat, stream=stream)
                continue
            if depth < 3:
                fill(depth + 1, tid)
            now += rng.choice([1, 30, 400])
            if choice < 0.85:
                trace.op(rng.choice(["aten::mm", "aten::add", "MulBackward0", "custom::op"]), start, now, tid=tid)
            else:
                trace.label(rng.choice([LOADER, "stage", "Optimizer.step#SGD.step", "dynamo"]), start, now, tid=tid)

    for number in range(rng.randint(1, 6)):
        start = now = now + 1
        trace.op("aten::empty", now + 1, now := now + 2)
        fill(0, MAIN)
        fill(1, AUTOGRAD)
        now += 1
        if marked:
            trace.step(number, start, now)
    return trace

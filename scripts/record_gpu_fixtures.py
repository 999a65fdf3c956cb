"""Records the small GPU traces in tests/fixtures/gpu, each with PyTorch's own table. Needs only torch.

    python scripts/record_gpu_fixtures.py [FOLDER] [NAME...]

Each job has one planted bottleneck, which its name gives away, and runs in a process of its own.
"""

import gzip
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile, record_function, schedule
from torch.utils.data import DataLoader, Dataset

FIXTURES = Path(__file__).parent.parent / "tests" / "fixtures" / "gpu"
JOBS = {}


def job(steps=3, **options):
    def register(make_step):
        JOBS[make_step.__name__] = (make_step, steps, options)

    return register


def matmul_add(size):
    x, w, b = (torch.randn(size, size, device="cuda", dtype=torch.bfloat16) for _ in range(3))

    def step():
        with record_function("matmul_add"):
            torch.add(torch.matmul(x, w), b)

    return step


def training(width, batch, wrap=lambda model: model):
    model = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width)).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    forward = wrap(model)
    fixed = torch.randn(batch, width, device="cuda")

    def step(x=fixed):
        optimizer.zero_grad()
        forward(x).square().mean().backward()
        optimizer.step()

    return step


@job()
def overhead_matmul():
    return matmul_add(64)


@job()
def compute_matmul():
    return matmul_add(8192)


@job(record_shapes=True, with_stack=True, profile_memory=True)
def compute_training():
    return training(4096, 4096)


@job()
def compute_compiled():
    return training(4096, 4096, torch.compile)


@job()
def compute_graph():
    work, graph = matmul_add(4096), torch.cuda.CUDAGraph()
    work()
    with torch.cuda.graph(graph):
        for _ in range(4):
            work()
    return graph.replay


@job()
def input_loader():
    class Slow(Dataset):
        def __len__(self):
            return 1000

        def __getitem__(self, index):
            time.sleep(0.002)
            return torch.randn(256)

    batches, step = iter(DataLoader(Slow(), batch_size=8)), training(256, 8)
    return lambda: step(next(batches).cuda())


@job()
def host_sleep():
    step = training(256, 8)
    return lambda: (step(), time.sleep(0.02))


@job()
def transfer_pageable():
    big = torch.randn(64, 1024, 1024)
    return lambda: big.cuda().sum().item()


@job(steps=0)
def startup_first_call():
    x = torch.randn(8, 3, 64, 64, device="cuda")
    return lambda: nn.Conv2d(3, 8, 3).cuda()(x).softmax(1).sum().item()


@job(activities=[ProfilerActivity.CPU])
def unknown_cpu_activity_only():
    model, x = nn.Conv2d(3, 8, 3).cuda(), torch.randn(8, 3, 64, 64, device="cuda")
    return lambda: model(x)


def record(name, folder):
    make_step, steps, options = JOBS[name]
    step = make_step()
    for _ in range(3 * bool(steps)):
        step()
    torch.cuda.synchronize()
    options = {"activities": [ProfilerActivity.CPU, ProfilerActivity.CUDA], **options}
    with profile(schedule=schedule(wait=1, warmup=1, active=steps, repeat=1) if steps else None, **options) as p:
        for _ in range(steps + 2 if steps else 1):
            step()
            p.step()
    with tempfile.TemporaryDirectory() as scratch:
        p.export_chrome_trace(f"{scratch}/trace.json")
        text = Path(scratch, "trace.json").read_text()
    text = re.sub(r'"(host_name|traceName)": "[^"]*"', r'"\1": "removed"', text)
    for root in (
        Path(torch.__file__).parent.parent,
        Path(__file__).resolve().parent,
        Path(re.__file__).parent.parent,
    ):
        text = text.replace(f"{root}/", "")
    text = re.sub(r'"kernel_file": "[^"]*/', '"kernel_file": "', text)
    (folder / f"{name}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
    columns = [
        "count",
        "self_cpu_time_total",
        "cpu_time_total",
        "self_device_time_total",
        "device_time_total",
    ]
    rows = {
        row.key: [round(getattr(row, column), 3) for column in columns]
        for row in p.key_averages()
        if row.device_type == torch.autograd.DeviceType.CPU
    }
    lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(values)}" for key, values in rows.items())
    about = json.dumps({"torch": torch.__version__, "device": torch.cuda.get_device_name(), "columns": columns})
    (folder / f"{name}.key_averages.json").write_text(f'{about[:-1]}, "rows": {{\n{lines}\n}}}}\n')


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("This needs a CUDA device.")
    out = Path(sys.argv[1]) if len(sys.argv) > 1 else FIXTURES
    out.mkdir(parents=True, exist_ok=True)
    if len(sys.argv) == 3:
        record(sys.argv[2], out)
    else:
        for job_name in sys.argv[2:] or JOBS:
            subprocess.run([sys.executable, __file__, str(out), job_name], check=True)

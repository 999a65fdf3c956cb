"""What the jobs in this folder share. Each has one planted fault, marked `# fault`, and `--fixed` mends it.

    torchwhy run --stop examples/faults/slow_python.py
    torchwhy run --stop examples/faults/slow_python.py --fixed

A job is named after the finding that it should get. Its first line says where it shows that fault, as in
`# Runs on: cpu gpu`. Run plainly, it prints its own step time.
"""

import argparse
import time

import torch
from torch import nn

_parser = argparse.ArgumentParser()
_parser.add_argument("--fixed", action="store_true")
_parser.add_argument("--seconds", type=float, default=60)
_options = _parser.parse_args()

FIXED = _options.fixed
GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"
DTYPE = torch.bfloat16 if GPU else torch.float32
WARM_UP_STEPS = 12

torch.manual_seed(0)
if not GPU:
    torch.set_num_threads(1)


def size(cpu, gpu):
    return gpu if GPU else cpu


def timed(batches=None):
    """Yields the batches, or counts for ever, until the time is up."""
    start = None
    for step, batch in enumerate(iter(int, 1) if batches is None else batches):
        if step == WARM_UP_STEPS:
            start = _now()
        if start and time.perf_counter() - start > _options.seconds and step % 4 == 0:
            print(f"{(_now() - start) / (step - WARM_UP_STEPS) * 1000:.4f} ms per step")
            return
        yield batch


def _now():
    if GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


class Trainer:
    """A healthy training step: a few large layers, or the given model."""

    def __init__(self, model=None, shape=None, dtype=DTYPE, **optimizer):
        width = size(512, 4096)
        model = model or nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        self.model = model.to(DEVICE, dtype)
        self.optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, **{"fused": True, **optimizer})
        self.input = torch.randn(shape or (size(256, 16384), width), device=DEVICE, dtype=dtype)

    def step(self):
        loss = self.model(self.input).mean()
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss


def convnet(width):
    layers = [nn.Conv2d(3, width, 3, padding=1)]
    for _ in range(3):
        layers += [nn.ReLU(), nn.Conv2d(width, width, 3, padding=1, bias=False)]
    return nn.Sequential(*layers)


class SlowPhotos(torch.utils.data.Dataset):
    def __init__(self, seconds_each, length=100_000):
        self.seconds_each, self.length = seconds_each, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        time.sleep(self.seconds_each)  # stands in for a slow disk
        return torch.zeros(3, 16, 16)

# Runs on: cpu gpu

import torch
from harness import DEVICE, DTYPE, FIXED, size, timed
from torch import nn


class Gate(nn.Module):
    def forward(self, x):
        return ((x * 0.5 + 1).relu() * x - 0.25) * x + x  # fault


gate = torch.compile(Gate()) if FIXED else Gate()
x = torch.randn(size(1024, 16384), size(4096, 16384), device=DEVICE, dtype=DTYPE)
with torch.inference_mode():
    for _ in timed():
        gate(x)

# Runs on: gpu

import torch
from harness import DEVICE, DTYPE, FIXED, timed
from torch import nn

model = nn.Sequential(*(layer for _ in range(40) for layer in (nn.Linear(256, 256), nn.Tanh()))).to(DEVICE, DTYPE)
forward = torch.compile(model, mode="reduce-overhead") if FIXED else model
x = torch.randn(8, 256, device=DEVICE, dtype=DTYPE)
with torch.inference_mode():
    for _ in timed():
        forward(x)  # fault

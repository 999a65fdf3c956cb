# Runs on: cpu

import torch
from harness import FIXED, timed
from torch import nn

dtype = torch.float32 if FIXED else torch.float64
model = nn.Sequential(nn.Linear(768, 768), nn.ReLU(), nn.Linear(768, 768)).to(dtype)
x = torch.randn(512, 768, dtype=dtype)
with torch.inference_mode():
    for _ in timed():
        model(x)  # fault

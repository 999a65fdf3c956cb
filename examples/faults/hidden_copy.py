# Runs on: cpu

import torch
from harness import FIXED, timed
from torch import nn

layer = nn.Linear(2048, 32)
table = torch.randn(2048, 32, 64).permute(2, 1, 0)
if FIXED:
    table = table.contiguous()
with torch.inference_mode():
    for _ in timed():
        layer(table.reshape(-1, 2048))  # fault

# Runs on: cpu gpu

import torch
from harness import DEVICE, FIXED, size, timed
from torch import nn

model = nn.Sequential(*(nn.LayerNorm(size(64, 256)) for _ in range(60))).to(DEVICE)
optimizer = torch.optim.AdamW(model.parameters(), **({"fused": True} if FIXED else {"foreach": False}))
x = torch.randn(size(512, 4096), size(64, 256), device=DEVICE)
for _ in timed():
    model(x).mean().backward()
    optimizer.step()  # fault
    optimizer.zero_grad()

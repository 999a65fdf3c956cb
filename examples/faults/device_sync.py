# Runs on: gpu

import torch
from harness import DEVICE, FIXED, Trainer, timed
from torch import nn

trainer = Trainer()
norms = nn.Sequential(*(nn.LayerNorm(64) for _ in range(200))).to(DEVICE).requires_grad_(False)
x, total = torch.randn(8, 64, device=DEVICE), 0
for _ in timed():
    norms(x)
    loss = trainer.step()
    total += loss.detach() if FIXED else loss.item()  # fault

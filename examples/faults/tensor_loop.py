# Runs on: cpu gpu

import torch
from harness import DEVICE, FIXED, Trainer, size, timed

trainer = Trainer()
points = torch.randn(size(1500, 400), 16, device=DEVICE)
for _ in timed():
    trainer.step()
    if FIXED:
        lengths = (points * points).sum(1)
    else:
        lengths = [(point * point).sum() for point in points]  # fault

# Runs on: gpu

import torch
from harness import DEVICE, FIXED, Trainer, timed
from torch import nn

torch.set_num_threads(2)
trainer = Trainer()
images = torch.randn(32, 3, 256, 256, pin_memory=True)
for _ in timed():
    batch = images.to(DEVICE, non_blocking=True) if FIXED else images
    batch = nn.functional.interpolate(batch, size=64, mode="bicubic", antialias=True)  # fault
    batch.to(DEVICE, non_blocking=True)
    trainer.step()

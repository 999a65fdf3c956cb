# Runs on: gpu

import torch
from harness import DEVICE, FIXED, Trainer, timed

trainer = Trainer()
batch = torch.randn(16, 1024, 1024, pin_memory=FIXED)
for _ in timed():
    batch.to(DEVICE, non_blocking=FIXED)  # fault
    trainer.step()

# Runs on: gpu

import torch
from harness import DEVICE, FIXED, Trainer, timed

trainer = Trainer()
boxes = [torch.randn(4, 4) for _ in range(300)]
for _ in timed():
    if FIXED:
        moved = torch.stack(boxes).pin_memory().to(DEVICE, non_blocking=True)
    else:
        moved = [box.to(DEVICE) for box in boxes]  # fault
    trainer.step()

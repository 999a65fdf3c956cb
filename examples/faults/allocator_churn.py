# Runs on: gpu

import torch
from harness import FIXED, Trainer, timed

trainer = Trainer()
for _ in timed():
    trainer.step()
    if not FIXED:
        torch.cuda.empty_cache()  # fault

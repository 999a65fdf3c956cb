# Runs on: cpu
import os

import torch
from harness import FIXED, Trainer, timed

torch.set_num_threads((1 if FIXED else 8) * len(os.sched_getaffinity(0)))
trainer = Trainer()
for _ in timed():
    trainer.step()

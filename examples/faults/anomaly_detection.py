# Runs on: cpu

import torch
from harness import FIXED, Trainer, timed
from torch import nn

torch.autograd.set_detect_anomaly(not FIXED)
trainer = Trainer(nn.Sequential(*(nn.Linear(256, 256) for _ in range(16))), (128, 256))
for _ in timed():
    trainer.step()

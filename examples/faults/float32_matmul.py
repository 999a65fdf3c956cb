# Runs on: gpu

import torch
from harness import DEVICE, FIXED, Trainer, timed

trainer = Trainer(dtype=torch.float32)
for _ in timed():
    with torch.autocast(DEVICE, torch.bfloat16, enabled=FIXED):
        loss = trainer.model(trainer.input).mean()  # fault
    loss.backward()
    trainer.optimizer.step()
    trainer.optimizer.zero_grad()

# Runs on: gpu

from harness import FIXED, Trainer, timed
from torch import nn

trainer = Trainer(nn.Linear(1024, 50304 if FIXED else 50257, bias=False), (8192, 1024))
for _ in timed():
    trainer.model(trainer.input).mean().backward()  # fault
    trainer.optimizer.step()
    trainer.optimizer.zero_grad()

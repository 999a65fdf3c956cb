# Runs on: cpu

import torch
from harness import FIXED, Trainer, timed

torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 10_000
scale = torch.compile(lambda x, name: x * len(name), backend="eager")
trainer = Trainer()
for step, _ in enumerate(timed()):
    trainer.step()
    scale(trainer.input, "step" if FIXED else f"step {step}")  # fault

# Runs on: cpu
import tempfile

import torch
from harness import FIXED, Trainer, timed

trainer = Trainer()
state = {"model": trainer.model.state_dict(), "history": torch.zeros(2_000_000)}
with tempfile.TemporaryDirectory() as folder:
    for _ in timed():
        trainer.step()
        if not FIXED:
            torch.save(state, f"{folder}/last.pt")  # fault

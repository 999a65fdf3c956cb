# Runs on: cpu
import gc

from harness import FIXED, Trainer, timed

trainer = Trainer()
for _ in timed():
    trainer.step()
    if not FIXED:
        gc.collect()  # fault

# Runs on: cpu

from harness import FIXED, SlowPhotos, Trainer, timed
from torch.utils.data import DataLoader

trainer = Trainer()
batches = iter(DataLoader(SlowPhotos(0.004), batch_size=6, num_workers=4 if FIXED else 1))
for _ in timed():
    next(batches)  # fault
    trainer.step()
    trainer.model(trainer.input)

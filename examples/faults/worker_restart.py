# Runs on: cpu

from harness import FIXED, SlowPhotos, Trainer, timed
from torch.utils.data import DataLoader

trainer = Trainer()
loader = DataLoader(SlowPhotos(0, length=32), batch_size=8, num_workers=2, persistent_workers=FIXED)


def epochs():
    while True:
        yield from loader  # fault


for _ in timed(epochs()):
    trainer.step()

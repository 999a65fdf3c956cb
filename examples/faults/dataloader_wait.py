# Runs on: cpu gpu

from harness import FIXED, SlowPhotos, Trainer, convnet, size, timed
from torch.utils.data import DataLoader

trainer = Trainer(convnet(size(32, 256)), (size(8, 64), 3, size(48, 96), size(48, 96)))
loader = DataLoader(SlowPhotos(0.002), batch_size=8, num_workers=size(2, 4) if FIXED else 0)
batches = iter(loader)
for _ in timed():
    next(batches)  # fault
    trainer.step()

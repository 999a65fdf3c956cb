"""Training on a GPU with large batches, which are copied from pageable memory."""

import torch
from timer import timed
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Photos(Dataset):
    photo = torch.randn(3, 224, 224)

    def __len__(self):
        return 10_000_000

    def __getitem__(self, index):
        return self.photo


if __name__ == "__main__":
    model = nn.Sequential(nn.Conv2d(3, 64, 7, 2), nn.ReLU(), nn.Conv2d(64, 64, 3, 2)).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, fused=True)
    loader = DataLoader(Photos(), batch_size=64, num_workers=8)
    for photos in timed(loader):
        loss = model(photos.cuda(non_blocking=True)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

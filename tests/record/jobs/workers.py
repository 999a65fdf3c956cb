"""DataLoader workers that call modules themselves, and are forked again inside windows."""

import os

import torch
from common import DEVICE, STEPS, Net, report
from torch.utils.data import DataLoader, Dataset


class Samples(Dataset):
    def __init__(self):
        self.transform = torch.nn.Linear(16, 16).requires_grad_(False)

    def __len__(self):
        return 8 * 50

    def __getitem__(self, index):
        return self.transform(torch.randn(16))


if __name__ == "__main__":
    model = Net().to(DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    context = os.environ.get("JOB_CONTEXT")
    loader = DataLoader(Samples(), batch_size=8, num_workers=2, multiprocessing_context=context)
    for _ in range(max(1, STEPS // 50)):
        for x in loader:
            model(x.to(DEVICE)).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
    report(*model.parameters())

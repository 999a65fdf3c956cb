"""The job of `torchwhy lab dataloader`: a small image classifier whose samples are slow to read."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Photos(Dataset[tuple[torch.Tensor, int]]):
    def __len__(self) -> int:
        return 10_000_000

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        time.sleep(0.001)  # stands in for reading a file from a slow disk
        return torch.randn(3, 32, 32), index % 10


@contextmanager
def experiment(
    device: str, dtype: torch.dtype, facts: dict[str, object], batch: int, width: int, workers: int
) -> Iterator[Callable[[], object]]:
    model = nn.Sequential(
        nn.Conv2d(3, width, 3),
        nn.ReLU(),
        nn.Conv2d(width, width, 3),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(width, 10),
    ).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    batches = iter(DataLoader(Photos(), batch_size=batch, num_workers=workers))

    def step() -> None:
        images, labels = next(batches)
        loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    threads = torch.get_num_threads()
    torch.set_num_threads(max(threads // 2, 1))  # leaves cores for the workers, in both trials alike
    yield step
    torch.set_num_threads(threads)

"""The job of `torchwhy lab matmul-add`: a matrix product, then an addition."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch


def matmul_add(x: torch.Tensor, w: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return torch.add(torch.matmul(x, w), b)


@contextmanager
def experiment(
    device: str, dtype: torch.dtype, facts: dict[str, object], size: int, batch: int | None, compiled: bool
) -> Iterator[Callable[[], object]]:
    shape = (batch, size, size) if batch else (size, size)
    x, w, b = (torch.randn(shape, device=device, dtype=dtype) for _ in range(3))
    function = torch.compile(matmul_add, dynamic=False) if compiled else matmul_add

    def step() -> object:
        # A label costs more than a small product does, so it is set only while the profiler is on.
        if not torch.autograd._profiler_enabled():  # type: ignore[attr-defined]
            return function(x, w, b)
        with torch.profiler.record_function("matmul_add"):
            return function(x, w, b)

    yield step

"""The job of `torchwhy lab linear` and `torchwhy lab mlp`: a forward pass."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import nn


class GatedMLP(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, 4 * width, bias=False)
        self.up = nn.Linear(width, 4 * width, bias=False)
        self.down = nn.Linear(4 * width, width, bias=False)

    def forward(self, x: torch.Tensor) -> object:
        gate, up = self.gate(x), self.up(x)
        hidden = nn.functional.gelu(gate, approximate="tanh") * up
        return self.down(hidden)


@contextmanager
def experiment(
    device: str, dtype: torch.dtype, facts: dict[str, object], gated: bool, shape: list[int], compiled: bool
) -> Iterator[Callable[[], object]]:
    model = (GatedMLP(shape[-1]) if gated else nn.Linear(shape[-1], 2 * shape[-1])).to(device, dtype)
    x = torch.randn(shape, device=device, dtype=dtype)
    # On a CPU, generated kernels are in the trace only on request.
    options: dict[str, str | int | bool | Callable[..., object]] = {"cpp.enable_kernel_profile": device == "cpu"}
    forward = torch.compile(model, dynamic=False, options=options) if compiled else model

    def step() -> object:
        return forward(x)

    with torch.no_grad():
        yield step

"""The job of `torchwhy lab attention`: causal attention, by hand or by one backend of PyTorch's own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel


def by_hand(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, future: torch.Tensor) -> torch.Tensor:
    scores = torch.matmul(q, k.transpose(-2, -1))
    scores = scores * q.shape[-1] ** -0.5
    scores = scores.masked_fill(future, float("-inf"))
    weights = torch.softmax(scores, dim=-1)
    return torch.matmul(weights, v)


def built_in(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)


@contextmanager
def experiment(
    device: str, dtype: torch.dtype, facts: dict[str, object], shape: list[int], backend: str | None
) -> Iterator[Callable[[], object]]:
    q, k, v = (torch.randn(shape, device=device, dtype=dtype) for _ in range(3))
    future = torch.ones(shape[2], shape[2], device=device, dtype=torch.bool).triu(1)
    if backend is None:
        yield lambda: by_hand(q, k, v, future)
        return
    with sdpa_kernel(getattr(SDPBackend, backend)):
        facts["largest_difference"] = (built_in(q, k, v) - by_hand(q, k, v, future)).abs().max().item()
        yield lambda: built_in(q, k, v)

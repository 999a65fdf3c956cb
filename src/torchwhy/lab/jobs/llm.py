"""The job of `torchwhy lab llm`: greedy generation from a prompt of random tokens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
import transformers


@cache
def load(name: str, device: str, dtype: torch.dtype) -> Any:
    keyword = "torch_dtype" if transformers.__version__.startswith("4.") else "dtype"
    options: dict[str, Any] = {keyword: dtype, "trust_remote_code": False}
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(name, **options)
    # A model's own settings can ask for sampling, beams, an early end, or a static cache, which compiles on a GPU.
    model.generation_config = transformers.GenerationConfig()  # type: ignore[no-untyped-call]
    return model.to(device).eval()


@contextmanager
def experiment(
    device: str, dtype: torch.dtype, facts: dict[str, object], model: str, shape: list[int], tokens: int, cached: bool
) -> Iterator[Callable[[], object]]:
    network = load(model, device, dtype)
    limit = getattr(network.config, "max_position_embeddings", None)
    if limit and shape[1] + tokens > limit:
        raise ValueError(f"this model takes {limit} tokens at most, so lower --size or --tokens.")
    prompt = torch.randint(network.get_input_embeddings().num_embeddings, shape, device=device)
    mask = torch.ones_like(prompt)

    def request() -> object:
        return network.generate(prompt, attention_mask=mask, use_cache=cached, max_new_tokens=tokens)

    yield request

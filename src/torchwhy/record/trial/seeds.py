"""Starts every run from the same random state. A seed that the job sets comes later, and wins."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any

_SEED = 0


def install(after_import: Callable[[str, Callable[[Any], None]], None]) -> None:
    random.seed(_SEED)
    after_import("numpy.random", _seed_numpy)
    after_import("torch", lambda torch: torch.manual_seed(_SEED))


def _seed_numpy(module: Any) -> None:
    module.seed(_SEED)
    if hasattr(module, "bit_generator"):  # Where default_rng() gets its entropy.
        module.bit_generator.randbits = random.Random(_SEED).getrandbits

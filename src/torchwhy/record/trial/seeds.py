"""Starts every run from the same random state. A seed that the job sets comes later, and wins."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any

_SEED = 1_618_033_988  # Unlike any that a job would choose.


def install(after_import: Callable[[str, Callable[[Any], None]], None]) -> None:
    random.seed(_SEED)
    after_import("numpy.random", _seed_numpy)
    after_import("torch", lambda torch: torch.manual_seed(_SEED))


def is_seeded_by_job(torch: Any) -> bool:
    """If not, torch's random numbers are new each time that the job is run by hand."""
    seeds = {torch.initial_seed(), torch.cuda.initial_seed() if torch.cuda.is_initialized() else _SEED}
    return seeds != {_SEED}


def _seed_numpy(module: Any) -> None:
    module.seed(_SEED)
    if hasattr(module, "bit_generator"):  # Where default_rng() gets its entropy.
        module.bit_generator.randbits = random.Random(_SEED).getrandbits

"""Every rule. Where two could claim the same time, the earlier gets it, so the specific ones come first."""

from importlib import import_module
from typing import Any

from torchwhy.rules.rule import Described, MemoryRule, Rule

_NAMES = """
    recompile compile-in-window
    worker-restart too-few-workers cpu-preprocessing dataloader-wait
    garbage-collection io-in-loop anomaly-detection allocator-churn
    accumulation-all-reduce tiny-collectives
    pageable-copy small-copies tensor-loop per-parameter-optimizer device-sync slow-python
    graph-break small-compiled-region
    no-kv-cache kv-cache-copy decode-bandwidth
    slow-attention float64 float32-matmul unaligned-matmul layout-conversion hidden-copy unfused-elementwise
    kernel-variance too-many-threads exposed-communication grad-in-inference small-operators
"""
_MEMORY_NAMES = "memory-growth allocator-retries memory-fragmentation memory-spike memory-copies"


def _load(names: str) -> dict[str, Any]:
    return {name: import_module(f"torchwhy.rules.{name.replace('-', '_')}").RULE for name in names.split()}


RULES: dict[str, Rule] = _load(_NAMES)
MEMORY_RULES: dict[str, MemoryRule] = _load(_MEMORY_NAMES)
ALL_RULES: dict[str, Described] = {**RULES, **MEMORY_RULES, **_load("straggler")}

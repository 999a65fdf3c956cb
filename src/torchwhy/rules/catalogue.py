"""Every rule. Where two could claim the same time, the earlier gets it, so the specific ones come first."""

from importlib import import_module

from torchwhy.rules.rule import Rule

_NAMES = """
    recompile compile-in-window
    worker-restart too-few-workers cpu-preprocessing dataloader-wait
    garbage-collection io-in-loop anomaly-detection allocator-churn
    pageable-copy small-copies tensor-loop per-parameter-optimizer device-sync slow-python
    graph-break small-compiled-region
    slow-attention float64 float32-matmul unaligned-matmul layout-conversion hidden-copy unfused-elementwise
    kernel-variance too-many-threads exposed-communication grad-in-inference small-operators
"""

RULES: dict[str, Rule] = {
    name: import_module(f"torchwhy.rules.{name.replace('-', '_')}").RULE for name in _NAMES.split()
}

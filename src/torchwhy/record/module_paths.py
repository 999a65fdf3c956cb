"""Names modules by their attribute path, such as `encoder.layers.3.attn`."""

from __future__ import annotations

from collections import Counter

import torch


def class_name(module: torch.nn.Module) -> str:
    """Looks through the wrapper that torch.compile puts round a module."""
    name = type(module).__name__
    return type(module._orig_mod).__name__ if name == "OptimizedModule" else name


def module_paths(modules: list[torch.nn.Module]) -> list[str]:
    """A path for each module, from the outermost of them that holds it.

    An outermost module has no path, so it goes by its class name. That name also goes before the paths
    inside it if there are several models, whose paths could clash.
    """
    inside: set[int] = set()
    for module in modules:
        if id(module) not in inside:
            inside.update(id(part) for part in module.modules() if part is not module)
    roots = [module for module in modules if id(module) not in inside]
    several_models = sum(next(root.children(), None) is not None for root in roots) > 1
    paths: dict[int, str] = {}
    seen: Counter[str] = Counter()
    for root in roots:
        name = class_name(root)
        seen[name] += 1
        if seen[name] > 1:
            name += f"#{seen[name]}"
        for path, part in root.named_modules():
            parts = [attribute for attribute in path.split(".") if attribute not in ("", "_orig_mod")]
            paths.setdefault(id(part), ".".join([name, *parts] if several_models or not parts else parts))
    return [paths.get(id(module), type(module).__name__) for module in modules]

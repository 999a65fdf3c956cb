"""Whether two runs computed the same thing, rounding aside."""

import math
from collections.abc import Iterator

import msgspec

from torchwhy.tune.run_report import Report, Values

COMPARED_STEPS = 10
# Training amplifies rounding, so the tolerance doubles with each step, up to a limit.
FIRST_TOLERANCE = 1e-4
LAST_TOLERANCE = 1e-2
ROUNDINGS = 4  # allowed in half precision or TF32
JUMP = 100


class Drift(msgspec.Struct, frozen=True):
    """`size` is the largest relative difference of a loss or an output."""

    size: float
    matters: bool
    other_batches: bool
    other_draws: bool  # from torch's random generators

    @property
    def is_random(self) -> bool:
        return self.other_batches or self.other_draws


def drift(before: Report, after: Report) -> Drift | None:
    """None if there is nothing to compare."""
    a, b = before.results, after.results
    rounding = ROUNDINGS * max(a.epsilon, before.job.epsilon)
    loss_scale = max((abs(value) for step in a.steps[:COMPARED_STEPS] for value in _losses(step) if value), default=0)
    other_draws = any(b.random.get(step, state) != state for step, state in a.random.items())
    sizes: list[float] = []
    so_far = 0.0
    matters = other_batches = False
    for number, (first, second) in enumerate(zip(a.steps, b.steps, strict=False)):
        differences = list(_differences(first, second, loss_scale))
        of_results = [size for kind, size in differences if kind != "input"]
        if number < COMPARED_STEPS:
            tolerance = max(min(FIRST_TOLERANCE * 2**number, LAST_TOLERANCE), rounding)
            if not matters:  # Later inputs may be made from earlier outputs.
                other_batches = any(kind == "input" and size > tolerance for kind, size in differences)
            matters = matters or any(size > tolerance for _, size in differences)
            sizes += of_results
        elif matters:
            break
        elif max(of_results, default=0) > max(FIRST_TOLERANCE, JUMP * so_far):
            # Rounding grows gradually. A jump is another shuffle, or a dataset whose changes workers do not see.
            matters = True
            sizes += of_results
        so_far = max([so_far, *of_results])
    if not sizes and not matters:
        return None
    return Drift(max(sizes, default=0), matters, other_batches, other_draws)


def _losses(step: dict[str, list[Values]]) -> Values:
    return [value for values in step.get("loss", []) for value in values]


def _differences(
    a: dict[str, list[Values]], b: dict[str, list[Values]], loss_scale: float
) -> Iterator[tuple[str, float]]:
    for kind in a.keys() & b.keys():
        for first, second in zip(a[kind], b[kind], strict=False):
            if [value is None for value in first] != [value is None for value in second]:
                yield kind, 1.0
            elif pairs := [(x, y) for x, y in zip(first, second, strict=True) if x is not None and y is not None]:
                xs, ys = zip(*pairs, strict=True)
                scale = max(math.hypot(*xs), math.hypot(*ys), loss_scale if kind == "loss" else 0)
                yield kind, math.dist(xs, ys) / scale if scale else 0.0

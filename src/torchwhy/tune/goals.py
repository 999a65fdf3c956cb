"""What the user asked for, parsed and checked."""

import math
import re
from typing import Literal

import msgspec

from torchwhy.errors import TorchwhyError
from torchwhy.tune.knobs import Knob
from torchwhy.tune.run_report import Report
from torchwhy.wording import duration, scaled

HOLD_WITHIN = 0.02
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_BYTES = {
    **{prefix + end: 1000**power for power, prefix in enumerate("kmgt", 1) for end in ("", "b")},
    **{prefix + "ib": 1024**power for power, prefix in enumerate("kmgt", 1)},
    "": 1000**3,
}
_MILLISECONDS = {"": 1, "ms": 1, "s": 1000, "us": 0.001}
_LOWER_IS_BETTER = re.compile(r"loss|err|ppl|perplex|mse|mae|nll|[wc]er\b|fid|bpb|time|latency", re.I)
_HIGHER_IS_BETTER = re.compile(r"acc|f1|auc|bleu|rouge|reward|return|score|iou|map|psnr|ssim|recall|precision", re.I)


class Metric(msgspec.Struct, frozen=True):
    """A figure that the script prints: to optimise, or to hold at `bound` or at the baseline's."""

    name: str
    lower_is_better: bool
    use: Literal["optimise", "hold"]
    bound: float | None = None

    @classmethod
    def parse(cls, text: str) -> "Metric":
        if held := re.fullmatch(rf"(.+?)\s*([<>])=?\s*({_NUMBER})", text):
            return cls(held[1], held[2] == "<", "hold", float(held[3]))
        name, _, goal = text.rpartition(":") if text.endswith((":min", ":max", ":hold")) else (text, "", "")
        lower, higher = bool(_LOWER_IS_BETTER.search(name)), bool(_HIGHER_IS_BETTER.search(name))
        if not name.strip() or (goal in ("", "hold") and lower == higher):
            raise TorchwhyError(
                f"Say which way --metric {name!r} is better: NAME:min, NAME:max, or a bound such as 'NAME<=0.5'."
            )
        return cls(name, goal == "min" or (goal != "max" and lower), "hold" if goal == "hold" else "optimise")

    def read(self, output: str) -> float | None:
        """The last number printed after the name."""
        name = rf"(?<![\w/.-]){re.escape(self.name)}(?![\w/])"
        found = re.findall(
            rf"""{name}["']?[ \t]*(?:[:=]|is)?[ \t]*["']?(?:tensor\()?({_NUMBER}|-?nan\b|-?inf\b)""", output, re.I
        )
        return float(found[-1]) if found and math.isfinite(float(found[-1])) else None

    def excludes(self, value: float | None, baseline: float | None) -> str | None:
        if value is None:
            return f"printed no finite {self.name}"
        sign, bound = 1 if self.lower_is_better else -1, self.bound
        if bound is None and baseline is not None:
            bound = baseline + sign * HOLD_WITHIN * abs(baseline)
        if self.use == "hold" and bound is not None and sign * value > sign * bound:
            return f"{self.name} {'above' if self.lower_is_better else 'below'} {bound:.4g}"
        return None


class Goals(msgspec.Struct, frozen=True, kw_only=True):
    budget_s: float
    allow_drift: bool = False
    batch_size: bool = False
    max_memory: float | None = None
    max_latency_ms: float | None = None
    knobs: list[Knob] = []
    metric: Metric | None = None
    price: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("budget", self.budget_s), ("price", self.price)):
            if value is not None and not 0 < value < math.inf:
                raise TorchwhyError(f"--{name} must be a number above 0, not {value:g}.")
        if self.knobs and self.batch_size:
            raise TorchwhyError("With --knob, search the batch size through the script's own flag, as a knob too.")
        if self.metric and not (self.knobs or self.fits_batch_size):
            raise TorchwhyError("--metric judges the values of --knob or --batch-size, so give one of those too.")
        if len({knob.name for knob in self.knobs}) < len(self.knobs):
            raise TorchwhyError("Give each --knob only once.")
        for knob in self.knobs:
            if knob.is_learning_rate and not self.metric:
                raise TorchwhyError(
                    f"Speed alone cannot choose {knob.name}. Name a figure that the script prints, as in --metric loss."
                )

    @property
    def fits_batch_size(self) -> bool:
        return not self.knobs and bool(self.batch_size or self.max_memory or self.max_latency_ms)

    def exceeded(self, memory_bytes: int, step_ms: float) -> str | None:
        if self.max_memory and memory_bytes > self.max_memory:
            return f"over {scaled(self.max_memory, 'B')}"
        if self.max_latency_ms and step_ms > self.max_latency_ms:
            return f"over {duration(self.max_latency_ms)}"
        return None

    def newly_exceeded(self, before: Report, after: Report) -> str | None:
        return None if self.exceeded(before.memory_bytes, 0) else self.exceeded(after.memory_bytes, 0)


def parse_memory(text: str | None) -> float | None:
    return _quantity(text, _BYTES, "--max-memory takes a size such as 8GB or 500MiB")


def parse_latency(text: str | None) -> float | None:
    return _quantity(text, _MILLISECONDS, "--max-latency takes a time such as 50ms or 1.5s")


def _quantity(text: str | None, units: "dict[str, float] | dict[str, int]", usage: str) -> float | None:
    if text is None:
        return None
    found = re.fullmatch(rf"({_NUMBER}) ?([a-z]*)", text.strip().lower())
    if not found or found[2] not in units or not 0 < float(found[1]) < math.inf:
        raise TorchwhyError(f"{usage}, not {text!r}.")
    return float(found[1]) * units[found[2]]

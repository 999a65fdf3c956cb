"""What the user asked to have recorded."""

from __future__ import annotations

import math
from dataclasses import dataclass

_MINIMUM = {"skip": 0, "wait": 0, "warmup": 0, "active": 1, "repeat": 0}


@dataclass(frozen=True)
class Plan:
    """The counts mean what they do in `torch.profiler.schedule`; left out, the windows size themselves."""

    skip: int | None = None
    wait: int | None = None
    warmup: int | None = None
    active: int | None = None
    repeat: int | None = None
    after: float = 0.0
    stop: bool = False

    def __post_init__(self) -> None:
        for name, minimum in _MINIMUM.items():
            value = getattr(self, name)
            if value is not None and (type(value) is not int or value < minimum):
                raise ValueError(f"--{name} must be a whole number, {minimum} or more, not {value!r}.")
        if not isinstance(self.after, int | float) or not math.isfinite(self.after) or self.after < 0:
            raise ValueError(f"--after must be a number of seconds, 0 or more, not {self.after!r}.")

    @property
    def explicit(self) -> bool:
        """Whether the user sized the windows. `skip` and `after` only delay them."""
        return any(count is not None for count in (self.wait, self.warmup, self.active, self.repeat))

    @property
    def cycle(self) -> tuple[int, int, int]:
        """The wait, warm-up and active steps of an explicit plan, with defaults filled in."""
        return self.wait or 0, 1 if self.warmup is None else self.warmup, self.active or 5

    @property
    def records_from_start(self) -> bool:
        """Whether what comes before the first step boundary is wanted."""
        wait, warmup, _ = self.cycle
        return not self.skip and not (self.explicit and wait + warmup)

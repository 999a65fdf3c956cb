"""What a lab is asked for, and what it answers."""

from typing import Literal

import msgspec

from torchwhy.lab.trial import Trial

Dtype = Literal["fp32", "bf16", "fp16"]


class Choices(msgspec.Struct, frozen=True):
    """The command's options. None leaves one to the lab, which sizes it for the machine."""

    size: int | None = None
    batch: int | None = None
    dtype: Dtype | None = None
    warmup: bool | None = None
    compile: bool | None = None
    sweep: bool | None = None
    model: str | None = None
    tokens: int | None = None
    workers: int | None = None


class Point(msgspec.Struct, frozen=True):
    """One thing that this run showed."""

    topic: str
    text: str


class Sweep(msgspec.Struct, frozen=True):
    """The size of each trial. The crossover is the last overhead-bound size and the first compute-bound one."""

    sizes: list[int]
    skipped: list[int]
    crossover: tuple[int, int] | None


class Lesson(msgspec.Struct, frozen=True, kw_only=True):
    setup: str
    trials: list[Trial]
    subject: Trial  # what --json explains
    shown: list[Trial]  # those whose table and chain are printed
    answer: str
    points: list[Point]
    next_command: str
    sweep: Sweep | None = None
    warning: str = ""

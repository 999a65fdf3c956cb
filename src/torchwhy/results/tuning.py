"""The answer of `tune`. These structs are its JSON format."""

from typing import Literal

import msgspec

from torchwhy.results.explanation import Expense, Finding

Status = Literal["ok", "crashed", "out-of-memory", "hung", "out-of-time", "too-few-steps"]
Results = Literal["same", "unknown", "precision", "random-stream", "different"]
Setting = bool | int | float | str


class Edit(msgspec.Struct, frozen=True):
    """Whole lines of a file, from `line` on, and what to put in their place."""

    file: str
    line: int
    before: str
    after: str


class Change(msgspec.Struct, frozen=True, kw_only=True):
    """A change that beat the noise. Its speed-up is over the job with the changes kept before it."""

    name: str
    value: Setting
    title: str
    finding: str | None
    speedup: float
    speedup_range: tuple[float, float]
    results: Results
    drift: float | None
    fix: str
    edits: list[Edit]
    caution: str | None
    compile_s: float | None
    repaid_after_steps: int | None


class Rejected(msgspec.Struct, frozen=True):
    name: str
    value: Setting
    title: str
    speedup: float | None
    reason: str


class Trial(msgspec.Struct, frozen=True, kw_only=True):
    """One run of the script. `settings` is empty for the script as it is, and `crowded` means other work ran."""

    number: int
    label: str
    role: Literal["baseline", "trial", "confirmation"]
    settings: dict[str, Setting]
    status: Status
    detail: str | None
    seconds: float
    crowded: bool
    step_ms: float | None
    steps: int
    samples_per_s: float | None
    memory_bytes: int | None
    metric: float | None


class Option(msgspec.Struct, frozen=True, kw_only=True):
    """A batch size, or values for the script's flags. `excluded` says why it could not be chosen."""

    label: str
    settings: dict[str, Setting]
    step_ms: float | None
    samples_per_s: float | None
    memory_bytes: int | None
    metric: float | None
    excluded: str | None


class Fit(msgspec.Struct, frozen=True, kw_only=True):
    """The search for a batch size or for flags. The first option is the script's own."""

    goal: str
    metric: str | None
    summary: str
    best: Option | None
    throughput_gain: float | None
    advice: list[str]
    edits: list[Edit]
    options: list[Option]


class Tuning(msgspec.Struct, frozen=True, kw_only=True):
    """`speedup` is that of all `changes` together, and 1 if there are none."""

    format: Literal[1] = 1
    program: str
    summary: str
    speedup: float
    speedup_range: tuple[float, float] | None
    confirming_runs: int
    baseline_ms: float
    tuned_ms: float
    changes: list[Change]
    set_apart: list[Change]
    rejected: list[Rejected]
    not_tried: list[str]
    findings_left: list[Finding]
    fit: Fit | None
    money: Expense | None
    trials: list[Trial]
    notes: list[str]
    interrupted: bool
    seconds: float

"""The answer of `diff`. These structs are its JSON format. Times are milliseconds per step, and A is the old side."""

from typing import Literal

import msgspec

from torchwhy.analysis.diff.noise import Outcome
from torchwhy.results.explanation import CauseKey, Finding, Verdict, Where
from torchwhy.trace.kinds import Note


class Side(msgspec.Struct, frozen=True):
    """Means over the side's runs. `bound` is the verdict of `explain` for the most typical of them."""

    name: str
    runs_ms: list[float]
    step_ms: float
    step_basis: Literal["unprofiled", "profiled", "window"]
    steps: int
    bound: Verdict
    hardware: str
    ledger_ms: dict[CauseKey, float]


class Change(msgspec.Struct, frozen=True):
    """One part of the step. Over a split, each column adds up to that of the whole step."""

    name: str
    a_ms: float
    b_ms: float
    change_ms: float
    where: Where | None = None


class Findings(msgspec.Struct, frozen=True):
    fixed: list[Finding] = []
    new: list[Finding] = []
    remaining: list[Finding] = []


class MemoryPart(msgspec.Struct, frozen=True):
    name: str
    a_bytes: int
    b_bytes: int
    change_bytes: int


class MemoryChange(msgspec.Struct, frozen=True):
    """The two peaks, and what holds them. With the basis `recorded`, tensors older than the recording are missing."""

    on_device: bool
    basis: Literal["all", "recorded"]
    a_bytes: int
    b_bytes: int
    change_bytes: int
    by_holder: list[MemoryPart]


class Kernel(msgspec.Struct, frozen=True):
    name: str
    calls: float
    ms: float


class Merge(msgspec.Struct, frozen=True):
    """Operators that one side runs together. At the level of the dispatcher, no kernel is saved."""

    level: Literal["kernel", "dispatcher"]
    fused_in: Literal["a", "b"]
    operators: list[str]
    into: list[str]
    message: str


class Kernels(msgspec.Struct, frozen=True):
    """Pairs are A's figure and B's. On a CPU, the kernels are the operators that do work themselves."""

    on_device: bool
    count: tuple[float, float]
    launch_calls: tuple[float, float]
    graph_replays: tuple[float, float]
    host_ms: tuple[float, float]
    appeared: list[Kernel]
    vanished: list[Kernel]
    merged: list[Merge]


class Wrappers(msgspec.Struct, frozen=True):
    """The guards and wrappers of torch.compile: their calls, their profiled time, and what the step feels of it."""

    calls: tuple[float, float]
    host_ms: tuple[float, float]
    exposed_ms: tuple[float, float]


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    """What changed from A to B. `ratio` is `measured_ratio` without `drift`, the change in the machine's own speed."""

    format: Literal[1] = 1
    differences: list[Note]
    verdict: Outcome
    summary: str
    ratio: float | None
    ratio_range: tuple[float, float] | None
    measured_ratio: float | None
    drift: float | None
    a: Side
    b: Side
    change_ms: float | None
    blame: Change | None = None
    by_cause: list[Change] = []
    by_phase: list[Change] = []
    by_line: list[Change] = []
    by_module: list[Change] = []
    by_operator: list[Change] = []
    findings: Findings = Findings()
    memory: MemoryChange | None = None
    kernels: Kernels | None = None
    wrappers: Wrappers | None = None
    remarks: list[str] = []
    health: list[Note] = []

    def is_slower_by(self, percent: float) -> bool:
        """Slower beyond the noise, and most likely by more than this."""
        return self.verdict == "slower" and (self.ratio or 0) > 1 + percent / 100

"""The answer of `explain`. These structs are the JSON format, and the source of its schema."""

from typing import Literal

import msgspec

from torchwhy.trace.kinds import Note
from torchwhy.trace.memory import Variable

CauseKey = Literal[
    "compute", "overhead", "input", "host", "transfer", "communication", "startup", "profiler", "unattributed"
]
Verdict = Literal["compute", "overhead", "input", "host", "transfer", "communication", "startup", "unknown"]
PhaseKey = Literal["data", "forward", "backward", "optimizer", "other"]
UseKey = Literal["parameters", "gradients", "optimizer_state", "activations", "temporaries", "other"]


class DeviceSummary(msgspec.Struct, frozen=True):
    """Kernels, copies and fills in the whole input. Busy time is their union, summed over devices."""

    events: int
    busy_ms: float


class Subject(msgspec.Struct, frozen=True):
    """What the ledger is about. The device is null for a job on the CPU."""

    rank: int | None
    device: int | None
    name: str


class RankGroup(msgspec.Struct, frozen=True):
    """Ranks that spend their time alike: the mean of their ledgers, and the highest of their peaks."""

    ranks: list[int]
    verdict: Verdict
    step_ms: float
    ledger_ms: dict[CauseKey, float]
    peak_bytes: int | None


class Ranks(msgspec.Struct, frozen=True):
    """`count` ranks were read. Where one was chosen, they are not compared and there are no groups."""

    count: int
    straggler: int | None
    straggler_cause: CauseKey | None = None
    world_size: int | None = None
    matched_collectives: int = 0
    summary: str = ""
    groups: list[RankGroup] = []


class CollectiveKind(msgspec.Struct, frozen=True):
    """Per profiled step. Without other ranks the time is not split, and the bandwidth is a lower bound."""

    kind: str
    group_size: int
    calls: float
    bytes: int | None
    ms: float
    waiting_ms: float | None
    transfer_ms: float | None
    bus_gb_per_s: float | None


class Communication(msgspec.Struct, frozen=True):
    """How long any collective runs in a profiled step, and the share of that which costs no time."""

    ms: float
    hidden_share: float
    waiting_share: float | None
    collectives: list[CollectiveKind]


class Step(msgspec.Struct, frozen=True):
    """One profiled step. Only the counted ones enter the figures."""

    number: int
    ms: float
    status: Literal["steady", "cold", "partial", "empty", "lost", "skipped", "prefill", "preempted"]
    counted: bool


class Spread(msgspec.Struct, frozen=True):
    """The steps behind `step_ms`. Null where the host ran ahead of the device, so only their sum was timed."""

    count: int
    median_ms: float | None
    min_ms: float | None
    max_ms: float | None


class Region(msgspec.Struct, frozen=True):
    """The time per step that one label is responsible for, labels inside it included."""

    name: str
    calls: float
    ms: float
    ledger_ms: dict[CauseKey, float]


class Where(msgspec.Struct, frozen=True):
    """A line of the user's own code. With `function`, the trace only tells the function that it lies in."""

    file: str
    line: int
    source: str | None
    function: str | None


class Finding(msgspec.Struct, frozen=True):
    """A fault. Time that two fixes would both win is in the gain of only one, so gains can be summed."""

    rule: str
    cause: CauseKey | Literal["memory"]
    title: str
    gain_ms: float | None
    gain_range_ms: tuple[float, float] | None
    confidence: Literal["high", "medium", "low"]
    where: Where | None
    module: str | None
    evidence: str
    fix: str
    assumption: str
    bytes: int | None = None  # what a finding about memory is worth
    bytes_per_step: bool = False


class Hotspot(msgspec.Struct, frozen=True):
    """Compute per step in one operator, at one line, in one module or a group of like ones."""

    name: str
    ms: float
    where: Where | None
    module: str | None


class Efficiency(msgspec.Struct, frozen=True):
    """Matrix products, convolutions and attention per step. `mfu` is null without a known peak."""

    flops: float
    tflops_per_s: float
    mfu: float | None


class Expense(msgspec.Struct, frozen=True):
    """Money or kilowatt-hours per million steps, over all ranks. Savings are in the order of the findings."""

    total: float
    savings: list[float | None]

    @classmethod
    def of(cls, total: float, step_ms: float, findings: list[Finding]) -> "Expense":
        return cls(total, [each.gain_ms and each.gain_ms * total / step_ms for each in findings])


class Holder(msgspec.Struct, frozen=True):
    """Blocks that are alive at the peak, and where they were allocated. Only a run knows their use."""

    bytes: int
    blocks: int
    where: Where | None
    module: str | None
    operator: str | None
    use: UseKey | None


class MemoryCurve(msgspec.Struct, frozen=True):
    """The most memory from each time to the next."""

    ms: list[float]
    allocated_bytes: list[int]
    reserved_bytes: list[int] | None


class Memory(msgspec.Struct, frozen=True):
    """One device's memory, or the host's. With the basis `recorded`, tensors older than the recording are missing."""

    device: int | None
    basis: Literal["all", "recorded"]
    peak_bytes: int
    reserved_bytes: int | None
    peak_step: int | None
    peak_phase: PhaseKey | None
    uses_bytes: dict[UseKey, int]
    holders: list[Holder]
    older_bytes: int  # alive at the peak, and allocated before the recording; 0 where blocks cannot be told apart
    over_time: MemoryCurve


class OutOfMemory(msgspec.Struct, frozen=True):
    """An allocation that failed, and what held the memory then."""

    device: int | None
    where: Where | None
    requested_bytes: int | None
    allocated_bytes: int
    reserved_bytes: int | None
    free_bytes: int | None
    uses_bytes: dict[UseKey, int]
    variables: list[Variable]


class GenerationPhase(msgspec.Struct, frozen=True):
    """The mean pass of prefill or of decode."""

    verdict: Verdict
    summary: str
    ms: float
    ledger_ms: dict[CauseKey, float]


class Generation(msgspec.Struct, frozen=True, kw_only=True):
    """A language model's latencies, as medians; the tail is the 95th percentile. Null where there is no evidence."""

    source: Literal["recorded", "shapes", "server"]
    basis: Literal["unprofiled", "profiled"]
    batch: float
    prompt_tokens: float | None
    new_tokens: float | None
    first_token_ms: float | None
    first_token_basis: Literal["unprofiled", "profiled", "cold"] | None
    first_token_count: int
    token_ms: float | None
    token_tail_ms: float | None
    token_count: int
    tokens_per_s: float | None
    decode_tokens_per_s: float | None
    cost_per_million_tokens: float | None
    prefill: GenerationPhase | None
    decode: GenerationPhase | None


class Explanation(msgspec.Struct, frozen=True, kw_only=True):
    """Why a job is slow. Times are milliseconds per step, and `ledger_ms` sums to `step_ms`."""

    format: Literal[1] = 1
    verdict: Verdict
    summary: str
    step_ms: float
    step_basis: Literal["unprofiled", "profiled", "window"]
    profiled_step_ms: float
    spread: Spread
    ledger_ms: dict[CauseKey, float]
    phases_ms: dict[PhaseKey, float]
    regions: list[Region]
    findings: list[Finding]
    folded: list[str]
    hotspots: list[Hotspot]
    efficiency: Efficiency | None
    communication: Communication | None = None
    memory: Memory | None = None
    out_of_memory: OutOfMemory | None = None
    generation: Generation | None = None
    money: Expense | None
    energy_kwh: Expense | None
    subject: Subject
    device: DeviceSummary | None
    ranks: Ranks | None
    step_source: Literal["marked", "recorded", "optimizer", "repetition", "window"]
    steps: list[Step]
    health: list[Note]

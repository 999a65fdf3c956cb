"""What `torchwhy run` knows about a job beyond its trace."""

import msgspec


class Site(msgspec.Struct, frozen=True):
    """A line of the user's own code."""

    file: str
    line: int
    source: str = ""
    function: str | None = None  # set where `line` is only the line that defines this function

    def __str__(self) -> str:
        return f"{self.file}:{self.line}  {self.source}".rstrip()


class Loader(msgspec.Struct, frozen=True):
    num_workers: int = 0
    pin_memory: bool = False
    persistent_workers: bool = False
    batch_size: int | None = None
    iterations: int = 0
    file: str | None = None
    line: int | None = None


class Optimizer(msgspec.Struct, frozen=True):
    name: str = ""
    foreach: bool | None = None
    fused: bool | None = None
    tensors: int = 0


class GraphBreak(msgspec.Struct, frozen=True):
    reason: str = ""
    count: int = 0


class Recompile(msgspec.Struct, frozen=True):
    function: str = ""
    file: str = ""
    line: int = 0
    reasons: list[str] = []


class Compilation(msgspec.Struct, frozen=True):
    graphs: int = 0
    graph_breaks: list[GraphBreak] = []
    recompiles: list[Recompile] = []


class Facts(msgspec.Struct, frozen=True):
    """The job's settings. None where the recorder could not tell."""

    dataloaders: list[Loader] = []
    optimizers: list[Optimizer] = []
    compile: Compilation | None = None
    grad_enabled: bool | None = None
    anomaly_mode: bool | None = None
    autocast: str | None = None
    matmul_tf32: bool | None = None
    threads: int | None = None
    cores: int | None = None
    parameter_devices: list[str] = []


class Run(msgspec.Struct, frozen=True):
    baseline_ns: list[int]  # unprofiled steps as the host saw them
    baseline_total_ns: int | None  # those steps from one device fence to the next
    facts: Facts
    sites: list[Site]  # what the names of `Events.lines` stand for

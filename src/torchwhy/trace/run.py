"""What `torchwhy run` knows about a job beyond its trace."""

from typing import Annotated

import msgspec

Count = Annotated[int, msgspec.Meta(ge=0, le=2**31)]
Time = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class Site(msgspec.Struct, frozen=True):
    """A line of the user's own code."""

    file: str
    line: int
    source: str = ""
    function: str | None = None  # set where `line` is only the line that defines this function

    def __str__(self) -> str:
        return f"{self.file}:{self.line}  {self.source}".rstrip()


class Loader(msgspec.Struct, frozen=True):
    num_workers: Count = 0
    persistent_workers: bool = False
    iterations: int = 0


class GraphBreak(msgspec.Struct, frozen=True):
    reason: str = ""


class Recompile(msgspec.Struct, frozen=True):
    reasons: list[str] = []


class Compilation(msgspec.Struct, frozen=True):
    graph_breaks: list[GraphBreak] = []
    recompiles: list[Recompile] = []


class Facts(msgspec.Struct, frozen=True):
    """The settings that are used; the run folder keeps more. None where the recorder could not tell."""

    dataloaders: list[Loader] = []
    compile: Compilation | None = None
    anomaly_mode: bool | None = None
    threads: Count | None = None
    cores: Count | None = None
    ranks_on_cores: Count | None = None  # this one included
    worker_cores: Annotated[float, msgspec.Meta(ge=0, le=2**20)] | None = None  # that the loaders' workers asked for
    autocast: str | None = None
    grad_enabled: bool | None = None
    inference_mode: bool | None = None
    matmul_tf32: bool | None = None
    cudnn_tf32: bool | None = None
    cudnn_benchmark: bool | None = None
    deterministic_algorithms: bool | None = None
    cuda_launch_blocking: bool | None = None


class Hardware(msgspec.Struct, frozen=True):
    cpu: str | None = None


class Versions(msgspec.Struct, frozen=True):
    python: str | None = None
    torch: str | None = None
    cuda: str | None = None


class Request(msgspec.Struct, frozen=True):
    """One prompt and its answer. The last pass has no time if its end was not seen."""

    start_ns: Time
    batch: Count
    lengths: Annotated[list[Count], msgspec.Meta(min_length=1)]
    pass_ns: list[Annotated[int, msgspec.Meta(gt=0, le=2**50)]]
    profiled: list[bool]
    whole: bool = False
    padding: Annotated[float, msgspec.Meta(ge=0, lt=1)] | None = None  # of the new tokens, after a sequence's end
    encoded: Count = 0  # the tokens that an encoder was given
    chunk_starts_ns: list[Time] = []  # of the prompt's further parts, if it was given in several

    def unprofiled_ns(self, passes: slice) -> list[int]:
        return [ns for ns, profiled in zip(self.pass_ns[passes], self.profiled[passes], strict=False) if not profiled]


class Run(msgspec.Struct, frozen=True):
    baseline_ns: list[int]  # unprofiled steps as the host saw them
    baseline_total_ns: int | None  # those steps from one device fence to the next
    facts: Facts
    sites: list[Site]  # what the names of `Events.lines` stand for
    hardware: Hardware = Hardware()
    versions: Versions = Versions()
    requests: list[Request] = []
    # While the job was ready to run, and other work had the cores.
    baseline_core_wait_share: float = 0
    core_wait_ns: dict[int, int] = {}  # of the profiled steps, by their start

"""What the job's process reports about one run: see `record/trial`."""

from statistics import fmean

import msgspec

from torchwhy.analysis.diff.noise import Timing

Values = list[float | None]
_EPSILONS: dict[str | None, float] = {"bfloat16": 2**-7, "float16": 2**-10, "tf32": 2**-10}


class Site(msgspec.Struct, frozen=True):
    file: str
    line: int
    class_name: str = ""
    variable: str | None = None
    in_use: bool = False
    is_torchs: bool = False


class Loader(msgspec.Struct, frozen=True):
    workers: int
    prefetched: int
    batch_size: int | None
    pinned: bool
    persistent: bool
    iterable: bool = False


class Optimizer(msgspec.Struct, frozen=True):
    name: str
    foreach: bool | None
    fused: bool | None


class Compilation(msgspec.Struct, frozen=True):
    graphs: int = 0


class Job(msgspec.Struct, frozen=True):
    """The settings that decide which changes can apply. The loader is the one that feeds the steps."""

    trains: bool
    has_convolutions: bool
    loader: Loader | None
    cores: int
    ranks: int
    devices: list[dict[str, object]]
    seeded: bool = True  # whether the script itself seeds torch
    threads: int = 1
    optimizers: list[Optimizer] = []
    grad_enabled: bool | None = None
    anomaly_mode: bool = False
    autocast: str | None = None
    dtypes: dict[str, int] = {}
    matmul_tf32: bool = False
    cudnn_tf32: bool = False
    cudnn_benchmark: bool = False
    cudnn_deterministic: bool = False
    compile: Compilation = Compilation()

    @property
    def epsilon(self) -> float:
        """Of the coarsest arithmetic inside the model, whatever it returns. cuDNN uses TF32 by default."""
        uses_tf32 = self.devices and (self.matmul_tf32 or (self.cudnn_tf32 and self.has_convolutions))
        formats = [*self.dtypes, self.autocast, "tf32" if uses_tf32 else None]
        return max(_EPSILONS.get(name, 0) for name in formats)


class Sampled(msgspec.Struct, frozen=True):
    """For each step, values of each `input`, `output` and `loss`; and for some, a checksum of the random state."""

    steps: list[dict[str, list[Values]]]
    random: dict[int, int]
    epsilon: float


class Report(msgspec.Struct, frozen=True):
    step_ms: list[float]
    samples: int  # that loaders gave to those steps
    rows_per_step: list[int]  # of the model's input, in the first steps
    steps_run: int
    ended: bool
    startup_s: float  # what the run took beyond its steps at their steady pace
    memory_bytes: int
    results: Sampled
    sites: dict[str, list[Site]]
    job: Job
    crowded: bool = False  # added from outside

    @property
    def mean_ms(self) -> float:
        return fmean(self.step_ms)

    @property
    def samples_per_step(self) -> float | None:
        if self.samples:
            return self.samples / len(self.step_ms) * self.job.ranks
        return (self.rows_per_step[-1] if self.rows_per_step else 0) * self.job.ranks or None

    @property
    def samples_per_s(self) -> float | None:
        return self.samples_per_step and self.samples_per_step / self.mean_ms * 1000

    def timing(self, device_share: float, per_sample: bool = False) -> Timing:
        count = (self.samples_per_step or 1) if per_sample else 1
        return Timing(self.mean_ms / count, self.step_ms, device_share)

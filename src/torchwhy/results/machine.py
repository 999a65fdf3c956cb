"""What the user knows about the device, and the trace does not."""

import math

import msgspec

from torchwhy.analysis.peaks import Peak, peak_of
from torchwhy.errors import TorchwhyError


class Machine(msgspec.Struct, frozen=True):
    price: float | None = None  # per device-hour
    watts: float | None = None
    peak_tflops: float | None = None
    peak_bandwidth: float | None = None

    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            if value is not None and not 0 < value < math.inf:
                raise TorchwhyError(f"--{name.replace('_', '-')} must be a number above 0, not {value}.")

    def peak(self, device_name: str) -> Peak:
        return peak_of(device_name).overridden(self.peak_tflops, self.peak_bandwidth)

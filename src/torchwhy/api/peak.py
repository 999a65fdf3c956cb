"""A quick measurement of the local device's peaks. The only analysis that needs torch."""

import time
from collections.abc import Callable

import msgspec

from torchwhy.errors import TorchwhyError

SECONDS_EACH = 0.3


class Measured(msgspec.Struct, frozen=True):
    device: str
    tflops: dict[str, float]
    bandwidth: float  # GB/s, reads and writes together


def measure_peak() -> Measured:
    try:
        import torch
    except ImportError as error:
        raise TorchwhyError("Measuring this machine needs torch in the same environment.") from error
    on_gpu = torch.cuda.is_available()
    device, size, elements = ("cuda", 8192, 2**28) if on_gpu else ("cpu", 1536, 2**26)

    def best_seconds(work: Callable[[], object]) -> float:
        times: list[float] = []
        while len(times) < 3 or sum(times[1:]) < SECONDS_EACH:
            start = time.perf_counter()
            work()
            if on_gpu:
                torch.cuda.synchronize()
            times.append(time.perf_counter() - start)
        return min(times)

    def product_tflops(dtype: torch.dtype) -> float:
        matrix = torch.randn(size, size, device=device, dtype=dtype)
        return 2 * size**3 / best_seconds(lambda: matrix @ matrix) / 1e12

    dtypes = {"float32": torch.float32, **({"float16": torch.float16} if on_gpu else {})}
    source, target = torch.ones(elements, device=device), torch.ones(elements, device=device)
    return Measured(
        torch.cuda.get_device_name() if on_gpu else f"the CPU, with {torch.get_num_threads()} threads",
        {name: product_tflops(dtype) for name, dtype in dtypes.items()},
        2 * source.nbytes / best_seconds(lambda: target.copy_(source)) / 1e9,
    )

"""What a kernel was launched with, decoded only when asked for."""

import msgspec


class Resources(msgspec.Struct, frozen=True, array_like=True):
    """None where the vendor does not say."""

    grid: list[int] | None = None
    block: list[int] | None = None
    registers: int | None = None  # per thread
    shared_bytes: int | None = None
    occupancy: float | None = None  # in percent, as the profiler estimates it

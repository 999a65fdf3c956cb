"""The CUDA side of recording. Nothing here initialises CUDA, or touches a device the job does not use."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from .patches import instances_of, uses_compile

_DRIVER_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
_SNAPSHOT_ENTRIES = 50_000


def may_have_gpu() -> bool:
    """Asks no driver: that would fix CUDA_VISIBLE_DEVICES before the job has set it, and break forking."""
    if not torch.backends.cuda.is_built():
        return False
    return os.name == "nt" or any(os.path.exists(path) for path in _DRIVER_FILES)


def used_devices() -> list[int]:
    if not torch.cuda.is_initialized():
        return []
    has_context = torch._C._cuda_hasPrimaryContext  # type: ignore[attr-defined, unused-ignore]
    return [index for index in range(torch.cuda.device_count()) if has_context(index)]


def fence() -> None:
    for index in used_devices():
        torch.cuda.synchronize(index)


def mark() -> Any:
    """An event that tells later, without waiting now, when the device got here. None without a device."""
    devices = used_devices()
    if not devices:
        return None
    event = torch.cuda.Event(enable_timing=True)
    event.record(torch.cuda.current_stream(devices[0]))
    return event


def can_detach_cupti() -> bool:
    if "TEARDOWN_CUPTI" in os.environ or torch.version.cuda is None or not used_devices():
        return False
    # torch's own rule: before CUDA 12.6, attaching again crashes a process that has CUDA graphs.
    version = tuple(int(number) for number in torch.version.cuda.split(".")[:2])
    return version >= (12, 6) or not (uses_compile() or instances_of(torch.cuda.CUDAGraph))


@contextlib.contextmanager
def detaching_cupti() -> Iterator[None]:
    """Make a profiler that stops in this block detach CUPTI, which otherwise slows every later launch."""
    if not can_detach_cupti():
        yield
        return
    os.environ["TEARDOWN_CUPTI"] = "1"
    try:
        yield
    finally:
        del os.environ["TEARDOWN_CUPTI"]
    # Kineto detaches from a thread of its own, inside the next CUDA call. Let that call be ours.
    for _ in range(10):
        time.sleep(0.01)
        fence()


def start_memory_history() -> bool:
    """False if there is no device, or if the job keeps a history of its own, which must not be reset."""
    if not used_devices() or torch.cuda.get_allocator_backend() != "native":
        return False
    if torch._C._cuda_isHistoryEnabled():
        return False
    torch.cuda.memory._record_memory_history(stacks="python", max_entries=_SNAPSHOT_ENTRIES)
    return True


def stop_memory_history(snapshot: Path) -> None:
    try:
        torch.cuda.memory._dump_snapshot(str(snapshot))
    finally:
        torch.cuda.memory._record_memory_history(enabled=None)

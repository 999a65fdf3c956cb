"""Gives way to a job that runs a profiler itself, and keeps a copy of its trace.

Starting a profiler inside another raises nothing, but ends the outer one and crashes its export.
"""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from .patches import Patches, instances_of

_profiler: Any = torch.autograd.profiler


def profiler_is_running() -> bool:
    """Also true in the warm-up of a schedule, when torch itself says no."""
    if torch._C._autograd._profiler_enabled() or _profiler._is_profiler_enabled:
        return True
    return any(
        getattr(each, "entered", False) and each.kineto_results is None for each in instances_of(_profiler.profile)
    )


class OwnProfiler:
    def __init__(self) -> None:
        self._last_result: Any = None
        self._keeping = True

    def stop_keeping(self) -> None:
        self._last_result, self._keeping = None, False

    def install(self, patches: Patches, on_start: Callable[[], None], on_export: Callable[[str], None]) -> None:
        def announced(start: Any) -> Callable[..., Any]:
            def announce_and_start(*args: Any, **kwargs: Any) -> Any:
                on_start()
                return start(*args, **kwargs)

            return announce_and_start

        disable, export = _profiler._disable_profiler, _profiler.profile.export_chrome_trace

        def disable_and_keep() -> Any:
            result = disable()
            self._last_result = result if self._keeping else None
            return result

        def export_and_tell(profile: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
            result = export(profile, path, *args, **kwargs)
            self._last_result = None
            on_export(path)
            return result

        patches.replace(_profiler, "_prepare_profiler", announced(_profiler._prepare_profiler))
        patches.replace(_profiler, "_enable_profiler", announced(_profiler._enable_profiler))
        patches.replace(_profiler, "_disable_profiler", disable_and_keep)
        patches.replace(_profiler.profile, "export_chrome_trace", export_and_tell)

    def save_unexported(self, path: Path) -> bool:
        """A trace can be saved only once, so call this only when the job can no longer want to."""
        result, self._last_result = self._last_result, None
        if result is not None:
            with contextlib.suppress(RuntimeError):
                result.save(str(path))
        return path.exists()


def copy_trace(exported: str, folder: Path) -> str | None:
    """The name of the copy; None if Kineto wrote nothing, which it does not report."""
    source = Path(exported)
    if not source.is_file():
        return None
    name = "own0.json.gz" if source.suffix == ".gz" else "own0.json"
    shutil.copyfile(source, folder / name)
    return name

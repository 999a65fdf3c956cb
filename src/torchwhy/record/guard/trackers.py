"""Keeps experiment trackers off: by their environment variables, and where the job's code would overrule those."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any

SWITCHED_OFF = {
    "WANDB_MODE": "disabled",
    "COMET_AUTO_LOG_DISABLE": "1",
    "COMET_START_ONLINE": "0",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "disabled",
    "DISABLE_MLFLOW_INTEGRATION": "TRUE",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
# By module: the function, the position and the name of its argument, and the variable whose value it gets instead.
_ARGUMENTS: dict[str, list[tuple[str, int | None, str, str]]] = {
    "wandb": [("init", None, "mode", "WANDB_MODE")],
    "swanlab": [("init", None, "mode", "SWANLAB_MODE")],
    "neptune": [("Run.__init__", None, "mode", "NEPTUNE_MODE")],
    "neptune_scale": [("Run.__init__", None, "mode", "NEPTUNE_MODE")],
    "mlflow": [
        ("set_tracking_uri", 0, "uri", "MLFLOW_TRACKING_URI"),
        ("MlflowClient.__init__", 1, "tracking_uri", "MLFLOW_TRACKING_URI"),
    ],
}


def install(after_import: Callable[[str, Callable[[Any], None]], None]) -> None:
    environment = {**os.environ, **SWITCHED_OFF}  # The job may set these variables too.
    for name in _ARGUMENTS:
        after_import(name, functools.partial(_patch_module, environment))


def _patch_module(environment: dict[str, str], module: Any) -> None:
    for dotted, position, keyword, variable in _ARGUMENTS[module.__name__]:
        *owners, name = dotted.split(".")
        with contextlib.suppress(AttributeError, KeyError):  # Another version, or a namesake of the job's own.
            owner = functools.reduce(getattr, owners, module)
            setattr(owner, name, _forcing(getattr(owner, name), position, keyword, environment[variable]))


def _forcing(original: Any, position: int | None, keyword: str, value: str) -> Callable[..., Any]:
    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        if position is not None and len(args) > position:
            return original(*args[:position], value, *args[position + 1 :], **kwargs)
        return original(*args, **{**kwargs, keyword: value})

    return call

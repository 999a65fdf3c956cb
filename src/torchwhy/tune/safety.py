"""The surroundings that keep a run from leaving a mark, and what the user is told about them."""

import contextlib
import getpass
import os
import shlex
import tempfile
from itertools import islice
from pathlib import Path

from torchwhy.record.guard.trackers import SWITCHED_OFF
from torchwhy.tune import landlock

_MAX_TEMPORARY_FILES = 2000
# These would tie a trial to a run on the user's tracking server.
_DROPPED = ("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID", "MLFLOW_REGISTRY_URI", "WANDB_SERVICE")


def guarded_environment(environment: dict[str, str], folder: Path, cache: Path) -> dict[str, str]:
    """`folder` belongs to one run. Compilers write to `cache`, which the runs of one search share."""
    return {
        "PYTHONHASHSEED": "0",
        **{name: value for name, value in environment.items() if name not in _DROPPED},
        **SWITCHED_OFF,
        "MLFLOW_TRACKING_URI": f"sqlite:///{folder / 'mlflow.db'}",
        "TORCHWHY_TRIAL": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "TMPDIR": str(_temporary_folder(folder / "tmp", cache)),
        "TORCHINDUCTOR_CACHE_DIR": str(cache),
        "TRITON_CACHE_DIR": str(cache / "triton"),
        "TORCH_EXTENSIONS_DIR": str(cache / "extensions"),
    }


def _temporary_folder(folder: Path, cache: Path) -> Path:
    """One that any program may write to, with links to what is in the real one: people keep data there."""
    folder.mkdir()
    with contextlib.suppress(OSError, KeyError):  # Inductor keeps compiled headers here, whatever its cache is.
        (folder / f"torchinductor_{getpass.getuser()}").symlink_to(cache)
    with contextlib.suppress(OSError), os.scandir(tempfile.gettempdir()) as entries:
        for entry in islice(entries, _MAX_TEMPORARY_FILES):
            if not entry.name.startswith(("torchwhy-", "torchinductor_")):
                (folder / entry.name).symlink_to(entry.path)
    return folder


def announcement(command: list[str], budget_s: float, to_its_end: bool) -> list[str]:
    length = "each time to its end" if to_its_end else "each time for a few steps"
    network = "anything else sent over the network, such as uploads or writes to a database"
    shown = shlex.join([os.path.basename(command[0]), *command[1:]])
    return [
        f"will run `{shown}` many times, {length}, for up to {budget_s:g} s in all.",
        "files: what it writes goes to a scratch copy, which is thrown away after each run."
        + (" The kernel refuses any other write." if landlock.is_available() else ""),
        "trackers: W&B, MLflow, Comet, Neptune, ClearML and SwanLab are set to off or offline.",
        f"NOT guarded: {network}"
        + ("." if landlock.is_available() else "; files written by shell commands or by unusual native libraries."),
    ]

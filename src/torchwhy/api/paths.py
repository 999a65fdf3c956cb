"""A path as a user gives it."""

import os
from pathlib import Path

from torchwhy.errors import TorchwhyError


def as_path(given: str | os.PathLike[str]) -> Path:
    if not os.fspath(given):  # as from a variable that was never set; to Path it is the current folder
        raise TorchwhyError("The path is empty. For the current folder, pass a dot.")
    return Path(os.path.expanduser(given))  # Path's own raises on a file named ~old.json

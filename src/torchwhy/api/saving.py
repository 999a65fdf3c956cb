"""Writing a result to a file: whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from torchwhy.errors import TorchwhyError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete. A device or a pipe is written in place."""
    in_place = os.path.exists(path) and not os.path.isfile(path)
    target = path if in_place else Path(os.path.realpath(path))
    partial = target if in_place else target.with_name(f".{os.getpid()}.torchwhy-part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(partial, "wb") as file:
            yield file
        if not in_place:
            partial.replace(target)
    except OSError as error:
        raise TorchwhyError(f"Cannot write {path}: {error.strerror or error}. Choose another file.") from error
    finally:
        if not in_place:
            with suppress(OSError):
                partial.unlink()


def save_text(path: str | os.PathLike[str], text: str) -> Path:
    target = Path(path).expanduser()
    with replacing(target) as file:
        file.write(text.encode(errors="replace"))
    return target

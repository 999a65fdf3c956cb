"""Writing a result to a file: whole or not at all."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal

from torchwhy.api.paths import as_path
from torchwhy.errors import TorchwhyError

_TRACE_SUFFIXES = re.compile(r"(?:\.(?:pt|trace|json|pickle|pkl|gz|zst|xz|bz2))+$", re.IGNORECASE)
_OUR_OUTPUT = re.compile(r"\.html?$|\.perfetto\.json(?:\.gz)?$")
_HEAD_BYTES = 512

Kind = Literal["report", "export", "diff"]
_SUFFIXES = {"report": ".report.html", "export": ".perfetto.json", "diff": ".diff.html"}
_MARK = r'<!doctype html>.*<meta name="generator" content="torchwhy {0}">|\{{"generator":"torchwhy {0}"'


class Inputs:
    """What a result was read from, which writing it must not destroy."""

    def __init__(self, source: object, files: Sequence[Path]) -> None:
        self._source = as_path(source).absolute() if isinstance(source, str | os.PathLike) else None
        self._paths = [path.absolute() for path in (self._source, *files) if path]

    def output(self, wanted: str | os.PathLike[str] | None, kind: Kind) -> Path:
        """The file to write. A folder, or nothing, gets one that is named after the input."""
        path = as_path(wanted or ".")
        if os.path.isdir(path) or os.path.basename(wanted or "") in ("", ".", ".."):
            source = self._source and self._source.resolve()  # a pipe's has no name of use
            name = _TRACE_SUFFIXES.sub("", source.name) if source and source.exists() else ""
            path /= (name[:200] or "torchwhy") + _SUFFIXES[kind]
        if os.path.exists(path) and any(self._holds(each, path) for each in self._paths):
            raise TorchwhyError(f"{path} is part of the input, which is never overwritten. Choose another file.")
        if os.path.isfile(path) and not (_is_ours(path, kind) or _is_fresh_stdout(path)):
            raise TorchwhyError(
                f"{path} exists and is no torchwhy {kind}, so it is not overwritten. Choose another file, or remove it."
            )
        return path

    @staticmethod
    def _holds(source: Path, path: Path) -> bool:
        folder = source.parent if os.path.exists(source.parent / "run.json") else source
        if path.resolve().is_relative_to(folder.resolve()) and not _OUR_OUTPUT.search(path.resolve().name):
            return True
        return os.path.exists(source) and path.samefile(source)


def _is_ours(path: Path, kind: Kind) -> bool:
    """By its first bytes, since anyone's file can have our kind of name."""
    try:
        with open(path, "rb") as file:
            head = (gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file).read(_HEAD_BYTES)
    except (OSError, EOFError, zlib.error):
        return False
    return bool(re.match(_MARK.format(kind).encode(), head, re.DOTALL))


def _is_fresh_stdout(path: Path) -> bool:
    """As in `-o /dev/stdout > page.html`."""
    with suppress(OSError):
        return not path.stat().st_size and os.path.samestat(path.stat(), os.fstat(1))
    return False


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
    target = as_path(path)
    with replacing(target) as file:
        file.write(text.encode(errors="replace"))
    return target

"""Libraries that open files from C, C++ or Rust, and so must be handed the path in the view."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable
from enum import Enum
from typing import Any
from urllib.parse import quote, unquote

from . import trackers
from .calls import Calls, StandIn


class Use(Enum):
    READ = "read"
    WRITE = "write"
    UPDATE = "update"
    BY_MODE = "by the next argument, as in open"
    IF_SHARED = "updated if the next argument is true"
    DATABASE = "SQLite"


# By module: the function, the position and the name of its path, and what it does there.
_FUNCTIONS: dict[str, list[tuple[str, int, str, Use]]] = {
    "torch": [
        ("_C.PyTorchFileWriter.__init__", 1, "", Use.WRITE),
        ("_C.PyTorchFileReader.__init__", 1, "", Use.READ),
        ("_C.ScriptModule.save", 1, "filename", Use.WRITE),
        ("_C.ScriptFunction.save", 1, "filename", Use.WRITE),
        ("_C.import_ir_module", 1, "", Use.READ),
        ("_C._autograd._ProfilerResult.save", 1, "", Use.WRITE),
        ("_C._distributed_c10d.FileStore.__init__", 1, "file_name", Use.UPDATE),
        ("UntypedStorage.from_file", 0, "filename", Use.IF_SHARED),
    ],
    "safetensors": [("serialize_file", 1, "filename", Use.WRITE), ("safe_open", 0, "filename", Use.READ)],
    "sqlite3.dbapi2": [("connect", 0, "database", Use.DATABASE)],
    "dbm.gnu": [("open", 0, "", Use.UPDATE)],
    "tokenizers": [("Tokenizer.save", 1, "path", Use.WRITE), ("Tokenizer.from_file", 0, "path", Use.READ)],
    "h5py": [("File.__init__", 1, "name", Use.BY_MODE)],
    "cv2": [("imwrite", 0, "filename", Use.WRITE), ("imread", 0, "filename", Use.READ)],
    "pyarrow": [("memory_map", 0, "path", Use.BY_MODE)],
    "pyarrow.parquet.core": [("ParquetWriter.__init__", 1, "where", Use.WRITE), ("read_table", 0, "source", Use.READ)],
    "polars": [
        *((f"DataFrame.write_{kind}", 1, "file", Use.WRITE) for kind in ("csv", "parquet", "ipc", "json", "ndjson")),
        *((f"read_{kind}", 0, "source", Use.READ) for kind in ("csv", "parquet", "ipc", "json", "ndjson")),
    ],
}


def install(calls: Calls, after_import: Callable[[str, Callable[[Any], None]], None]) -> None:
    for name in _FUNCTIONS:
        after_import(name, functools.partial(_patch_module, calls))
    trackers.install(after_import)


def _patch_module(calls: Calls, module: Any) -> None:
    for dotted, position, keyword, use in _FUNCTIONS[module.__name__]:
        *owners, name = dotted.split(".")
        try:
            owner = functools.reduce(getattr, owners, module)
            original = getattr(owner, name)
            call = _redirected(calls, original, position, keyword, use)
            is_method = inspect.isclass(owner) and position > 0
            setattr(owner, name, call if is_method else StandIn(module.__name__, original, call))
        except (AttributeError, TypeError):  # Another version of the library.
            continue


def _redirected(calls: Calls, original: Any, position: int, keyword: str, use: Use) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        following = args[position + 1] if len(args) > position + 1 else kwargs.get("mode", kwargs.get("shared"))
        if len(args) > position:
            args = (*args[:position], _translate(calls, args[position], use, following), *args[position + 1 :])
        elif keyword in kwargs:
            kwargs[keyword] = _translate(calls, kwargs[keyword], use, following)
        return original(*args, **kwargs)

    return call


def _translate(calls: Calls, path: Any, use: Use, following: Any) -> Any:
    if not isinstance(path, str | bytes | os.PathLike) or not os.fspath(path):
        return path
    text = os.fsdecode(path)
    if use is Use.DATABASE:
        return _database(calls, text)
    if "://" in text:
        return path
    if use is Use.BY_MODE:
        use = Use.READ if following in (None, "r", "rb") else Use.WRITE if following == "w" else Use.UPDATE
    elif use is Use.IF_SHARED:
        use = Use.UPDATE if following else Use.READ
    place = calls.find(os.path.expanduser(text))
    if use is Use.READ and place.lower == place.path:
        return place.path
    # Also to read a file that the job has renamed: the library may pass the path on to another in this table.
    return calls.view.own(place, keep_content=use is not Use.WRITE)


def _database(calls: Calls, name: str) -> str:
    if name.startswith("file:"):
        path, mark, query = name.removeprefix("file:").removeprefix("//localhost").partition("?")
        if not path or path == ":memory:" or "mode=memory" in query:
            return name
        place = calls.find(unquote(path))
        # A dataset can be too large to copy. With a log beside it, even a reader writes.
        if ("mode=ro" in query or "immutable=1" in query) and not os.path.exists(place.path + "-wal"):
            return f"file:{quote(place.actual)}?{query}{'&immutable=1' if place.lower else ''}"
        return f"file:{quote(_database(calls, place.path))}{mark}{query}"
    if name == ":memory:":
        return name
    place = calls.find(name)
    for suffix in ("-wal", "-journal"):
        calls.view.own(calls.find(place.path + suffix), keep_content=True)
    return calls.view.own(place, keep_content=True)

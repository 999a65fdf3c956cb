"""Python's file functions, made to work on the view."""

from __future__ import annotations

import builtins
import io
import os
import posix
import stat
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from .view import Place, View

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_READERS = ("stat", "access", "statvfs", "listxattr", "getxattr")
_SETTERS = ("chmod", "chown", "utime", "chflags", "setxattr", "removexattr", "truncate")
_MAKERS = ("mkdir", "mkfifo", "mknod")
# The import system reads the real files, and the view itself needs the originals.
_LEFT_ALONE = ("posix", "_io")
_open, _FileIO = io.open, io.FileIO


class StandIn:
    """Takes the place of a built-in function, which unlike a Python one does not bind when put in a class."""

    def __init__(self, module: str, original: Any, replacement: Callable[..., Any]) -> None:
        self.__module__, self.__wrapped__, self._replacement = module, original, replacement

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._replacement(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self.__wrapped__)

    def __or__(self, other: object) -> Any:  # For a class in an annotation.
        return self.__wrapped__ | other

    def __reduce__(self) -> str:
        return str(self.__name__)


class Calls:
    def __init__(self, view: View) -> None:
        self.view = view

    def install(self) -> None:
        table: dict[str, Callable[..., Any]] = {
            **{name: self._reader(name) for name in _READERS if hasattr(posix, name)},
            **{name: self._setter(name) for name in _SETTERS if hasattr(posix, name)},
            **{name: self._maker(name) for name in _MAKERS if hasattr(posix, name)},
            **{name: self._reader(name, follow=False) for name in ("lstat", "readlink")},
            **{name: self._setter(name, follow=False) for name in ("lchown", "lchmod") if hasattr(posix, name)},
            "open": self._os_open,
            "remove": self._remove,
            "unlink": self._remove,
            "rmdir": lambda path, *, dir_fd=None: self.view.remove_folder(self._entry(path, dir_fd)),
            "rename": self._rename,
            "replace": self._rename,
            "link": self._link,
            "symlink": self._symlink,
            "listdir": self._listdir,
            "scandir": self._scandir,
            "chdir": self._chdir,
            "getcwd": lambda: self.view.as_seen(posix.getcwd()),
        }
        swaps: dict[int, Any] = {
            id(getattr(posix, name)): StandIn("os", getattr(posix, name), call) for name, call in table.items()
        }
        swaps[id(_open)] = StandIn("io", _open, self._open)
        # Modules that are loaded already may hold the originals under any name.
        for name, module in list(sys.modules.items()):
            if type(module) is ModuleType and name not in (__name__, *_LEFT_ALONE):
                namespace = vars(module)
                namespace.update({key: swaps[id(value)] for key, value in namespace.items() if id(value) in swaps})
        for functions in (os.supports_follow_symlinks, os.supports_effective_ids):
            functions.update([swaps[id(function)] for function in functions if id(function) in swaps])
        assert builtins.open is swaps[id(_open)]
        io.FileIO = self._file_class()  # type: ignore[misc, assignment]

    def find(self, path: Any, dir_fd: int | None = None, follow: bool = True) -> Place:
        text = path if type(path) is str else os.fsdecode(path)
        if not text:
            raise FileNotFoundError(2, os.strerror(2), path)
        if text[0] != "/":
            text = f"{posix.getcwd() if dir_fd is None else _path_of(dir_fd)}/{text}"
        return self.view.find(text, follow)

    def _entry(self, path: Any, dir_fd: int | None) -> Place:
        """The name itself, even if it is a link."""
        return self.find(os.fsdecode(path).rstrip("/") or path, dir_fd, follow=False)

    def _reader(self, name: str, follow: bool = True) -> Callable[..., Any]:
        original = getattr(posix, name)

        def read(path: Any, *args: Any, **kwargs: Any) -> Any:
            if type(path) is int or not path:
                return original(path, *args, **kwargs)
            place = self.find(path, kwargs.get("dir_fd"), kwargs.get("follow_symlinks", follow))
            try:
                return original(os.fsencode(place.actual) if type(path) is bytes else place.actual, *args, **kwargs)
            except OSError as error:
                error.filename = os.fspath(path)
                raise

        return read

    def _setter(self, name: str, follow: bool = True) -> Callable[..., Any]:
        original = getattr(posix, name)

        def change(path: Any, *args: Any, **kwargs: Any) -> Any:
            if type(path) is not int:
                place = self.find(path, kwargs.get("dir_fd"), kwargs.get("follow_symlinks", follow))
                path = self.view.own(place, keep_content=True)
            return original(path, *args, **kwargs)

        return change

    def _maker(self, name: str) -> Callable[..., Any]:
        original = getattr(posix, name)

        def make(path: Any, *args: Any, dir_fd: int | None = None, **kwargs: Any) -> None:
            original(self.view.new(self._entry(path, dir_fd)), *args, **kwargs)

        return make

    def _os_open(self, path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
        exclusive = flags & os.O_CREAT and flags & os.O_EXCL
        place = self.find(path, dir_fd, follow=not (exclusive or flags & os.O_NOFOLLOW))
        try:
            if exclusive:
                return posix.open(self.view.new(place), flags, mode)
            if flags & _WRITING:
                return posix.open(self.view.own(place, keep_content=not flags & os.O_TRUNC), flags, mode)
            return posix.open(place.actual, flags, mode)
        except OSError as error:
            error.filename = os.fspath(path)
            raise

    def _opener(self, path: Any, flags: int) -> int:
        return self._os_open(path, flags, 0o666)

    def _open(self, file: Any, *args: Any, **kwargs: Any) -> Any:
        # With an opener, the file keeps the name that the job gave. One of the job's own will call os.open.
        if len(args) < 7 and kwargs.get("opener") is None:
            kwargs["opener"] = self._opener
        return _open(file, *args, **kwargs)

    def _file_class(self) -> type:
        default_opener = self._opener

        class AnyFileIO(type):
            def __instancecheck__(cls, instance: object) -> bool:
                return isinstance(instance, _FileIO) if cls is FileIO else super().__instancecheck__(instance)

        class FileIO(_FileIO, metaclass=AnyFileIO):  # type: ignore[misc, valid-type, unused-ignore]
            def __init__(self, file: Any, mode: str = "r", closefd: bool = True, opener: Any = None) -> None:
                super().__init__(file, mode, closefd, opener or default_opener)

        return FileIO

    def _remove(self, path: Any, *, dir_fd: int | None = None) -> None:
        self.view.remove(self._entry(path, dir_fd))

    def _rename(self, src: Any, dst: Any, *, src_dir_fd: int | None = None, dst_dir_fd: int | None = None) -> None:
        self.view.rename(self._entry(src, src_dir_fd), self._entry(dst, dst_dir_fd))

    def _link(
        self,
        src: Any,
        dst: Any,
        *,
        src_dir_fd: int | None = None,
        dst_dir_fd: int | None = None,
        follow_symlinks: bool = True,
    ) -> None:
        # A link to the user's own file would be a way to write to it.
        source = self.view.own(self.find(src, src_dir_fd, follow_symlinks), keep_content=True)
        posix.link(source, self.view.new(self._entry(dst, dst_dir_fd)))

    def _symlink(self, src: Any, dst: Any, target_is_directory: bool = False, *, dir_fd: int | None = None) -> None:
        posix.symlink(src, self.view.new(self._entry(dst, dir_fd)))
        self.view.changed()

    def _chdir(self, path: Any) -> None:
        if type(path) is not int:
            place = self.find(path)
            path = place.actual if place.lower == place.path else self.view.own_folder(place)
        posix.chdir(path)

    def _listdir(self, path: Any = None) -> list[Any]:
        names = self.view.names(self.find(_folder_path(path)))
        return [os.fsencode(name) for name in names] if isinstance(path, bytes) else names

    def _scandir(self, path: Any = None) -> Any:
        folder = _folder_path(path)
        place = self.find(folder)
        if self.view.is_untouched(place) and _is_same(folder, place.actual):
            return posix.scandir(path)
        entries = [_Entry(name, os.path.join(folder, name)) for name in self._listdir(folder)]
        return _Entries(iter(entries))


def _is_same(path: Any, actual: str) -> bool:
    try:
        return os.path.samestat(posix.stat(path), posix.stat(actual))
    except OSError:
        return False


def _folder_path(path: Any) -> Any:
    return "." if path is None else _path_of(path) if isinstance(path, int) else os.fspath(path)


def _path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return posix.readlink(f"/proc/self/fd/{descriptor}")


class _Entry:
    """An os.DirEntry, which Python code cannot make."""

    def __init__(self, name: Any, path: Any) -> None:
        self.name, self.path = name, path

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return os.lstat(self.path).st_ino

    def _is(self, kind: Callable[[int], bool], follow_symlinks: bool) -> bool:
        try:
            return kind(self.stat(follow_symlinks=follow_symlinks).st_mode)
        except OSError:
            return False

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._is(stat.S_ISDIR, follow_symlinks)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._is(stat.S_ISREG, follow_symlinks)

    def is_symlink(self) -> bool:
        return self._is(stat.S_ISLNK, False)

    def is_junction(self) -> bool:
        return False


class _Entries:
    def __init__(self, entries: Iterator[_Entry]) -> None:
        self._entries = entries

    def __iter__(self) -> _Entries:
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> _Entries:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())

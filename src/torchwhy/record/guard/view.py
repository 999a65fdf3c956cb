"""A private, copy-on-write view of the file system, shared by all the processes of one trial.

What the job writes goes to the same path under `upper`. Beside it, a mark says that the user's file of that name
no longer shows through, or that another one does because the job has renamed it. All of this is on disk, and
only `posix` is called here, which is never patched.
"""

from __future__ import annotations

import contextlib
import errno
import mmap
import os
import posix
import stat
from typing import NamedTuple

_MARKS = ".torchwhy-marks"
_HIDDEN = "-"
_SYSTEM = ("/proc/", "/sys/", "/dev/")
_MAX_LINKS = 40
_MAX_CACHED = 20_000
_COPY_BYTES = 1 << 22


class Place(NamedTuple):
    path: str  # As the job sees it, without links. The root is "".
    lower: str | None  # The user's own file that shows here, which must only be read.
    actual: str  # Where the content is, if there is any.


_ROOT = Place("", "", "/")


class View:
    def __init__(self, folder: str, scratch: str, temp: str) -> None:
        """`folder` holds this view. It lies in `scratch`, where the job may write as it likes.

        The job's temporary folder is in there too, with a link to each file in the user's, which is `temp`.
        """
        self._temp = temp
        self._upper = folder + "/files"
        self._scratch = scratch + "/"
        self._cache: dict[str, tuple[bytes, Place]] = {}
        os.makedirs(self._upper, exist_ok=True)
        descriptor = posix.open(folder + "/version", os.O_RDWR | os.O_CREAT, 0o600)
        posix.ftruncate(descriptor, 8)
        # Any process changes this to tell the others that what they have cached is stale.
        self._version = mmap.mmap(descriptor, 8)
        posix.close(descriptor)

    def as_seen(self, path: str) -> str:
        return path[len(self._upper) :] or "/" if path.startswith(self._upper) else path

    def find(self, path: str, follow: bool = True, links: int = 0) -> Place:
        """The place of an absolute path. Jobs call stat and open in their steps, so this must be cheap."""
        version = self._version[:]
        cached = self._cache.get(path) if follow else None
        if cached is not None and cached[0] == version:
            return cached[1]
        place = self._walk(self.as_seen(path), follow, links)
        if follow:
            if len(self._cache) > _MAX_CACHED:
                self._cache.clear()
            self._cache[path] = version, place
        return place

    def _walk(self, path: str, follow: bool, links: int) -> Place:
        folder, _, name = path.rpartition("/")
        parent = self.find(folder, links=links) if folder else _ROOT
        if name in ("", "."):
            return parent
        if name == ".." and not _is_system(parent.path):
            return self._parent(parent)
        place = self._child(parent, name)
        target = _link_target(place.actual) if not _is_system(place.path) else None
        if target is None or not (follow or (target == f"{self._temp}/{name}" and self._is_free(place.path))):
            return place
        if links > _MAX_LINKS:
            raise _error(errno.ELOOP, path)
        return self.find(os.path.join(parent.path + "/", target), follow, links + 1)

    def _parent(self, place: Place) -> Place:
        return self.find(place.path.rpartition("/")[0])

    def _child(self, parent: Place, name: str) -> Place:
        path = f"{parent.path}/{name}"
        if self._is_free(path):
            return Place(path, None, path)
        mark = _link_target(f"{self._upper}{parent.path}/{_MARKS}/{name}")
        if mark == _HIDDEN or (mark is None and parent.lower is None):
            return Place(path, None, self._upper + path)
        lower = mark or f"{parent.lower}/{name}"
        return Place(path, lower, lower)

    def _is_free(self, path: str) -> bool:
        return path.startswith(self._scratch) or _is_system(path)

    def _mark(self, place: Place, lower: str) -> None:
        folder, _, name = place.path.rpartition("/")
        marks = f"{self._upper}{folder}/{_MARKS}"
        _make_folders(marks)
        temporary = self._temporary()
        posix.symlink(lower, temporary)
        posix.rename(temporary, f"{marks}/{name}")
        self.changed()

    def _temporary(self) -> str:
        return f"{self._upper}-{posix.urandom(8).hex()}"

    def changed(self) -> None:
        self._version[:] = posix.urandom(8)

    def is_untouched(self, folder: Place) -> bool:
        """Whether listing `actual` tells the whole truth."""
        return self._is_free(folder.path) or (folder.lower is not None and not _mode(self._upper + folder.path))

    def names(self, folder: Place) -> list[str]:
        names = posix.listdir(folder.actual)
        if self.is_untouched(folder):
            return names
        upper = self._upper + folder.path
        marked = posix.listdir(f"{upper}/{_MARKS}") if _mode(f"{upper}/{_MARKS}") else []
        gone = {name for name in marked if not _mode(self._child(folder, name).actual)} | {_MARKS}
        return [name for name in dict.fromkeys(names + marked) if name not in gone]

    def own_folder(self, folder: Place) -> str:
        """A real folder of ours that stands for this one."""
        if not stat.S_ISDIR(posix.stat(folder.actual).st_mode):
            raise _error(errno.ENOTDIR, folder.path)
        if self._is_free(folder.path + "/"):
            return folder.actual
        _make_folders(self._upper + folder.path)
        return self._upper + folder.path

    def own(self, place: Place, keep_content: bool) -> str:
        """A path that may be written to, and that the job sees at this place from now on."""
        if place.lower is None:
            return place.actual
        mode = _mode(place.actual)
        if stat.S_ISDIR(mode):
            return self.own_folder(place)
        if mode and not stat.S_ISREG(mode) and not stat.S_ISLNK(mode):  # A pipe or a device holds nothing.
            return place.actual
        self.own_folder(self._parent(place))
        upper = self._upper + place.path
        if mode:
            self._copy(place.actual, upper, keep_content)
        self._mark(place, _HIDDEN)
        return upper

    def _copy(self, source: str, upper: str, keep_content: bool) -> None:
        status = posix.lstat(source)
        with contextlib.suppress(FileExistsError), contextlib.ExitStack() as stack:
            if stat.S_ISLNK(status.st_mode):
                posix.symlink(posix.readlink(source), upper)
                return
            room = posix.statvfs(self._upper)
            if keep_content and status.st_size > room.f_bavail * room.f_frsize / 2:
                raise OSError(errno.ENOSPC, "Open it read-only, or set TMPDIR: no room for a copy of", source)
            temporary = self._temporary()
            writer = posix.open(temporary, os.O_WRONLY | os.O_CREAT, stat.S_IMODE(status.st_mode))
            stack.callback(posix.unlink, temporary)
            stack.callback(posix.close, writer)
            if keep_content:
                reader = posix.open(source, os.O_RDONLY)
                stack.callback(posix.close, reader)
                copied = 0
                while written := posix.write(writer, posix.pread(reader, _COPY_BYTES, copied)):
                    copied += written
                posix.utime(temporary, ns=(status.st_atime_ns, status.st_mtime_ns))
            posix.link(temporary, upper)  # Fails, as it should, if another process was quicker.

    def new(self, place: Place) -> str:
        """The path at which to make something that must not exist yet."""
        if place.lower is not None and _mode(place.actual):
            raise _error(errno.EEXIST, place.path)
        return self.own(place, keep_content=False)

    def remove(self, place: Place) -> None:
        if place.lower is None:
            posix.unlink(place.actual)
            self.changed()
        elif stat.S_ISDIR(posix.lstat(place.actual).st_mode):
            raise _error(errno.EISDIR, place.path)
        else:
            self._mark(place, _HIDDEN)

    def remove_folder(self, place: Place) -> None:
        if not stat.S_ISDIR(posix.lstat(place.actual).st_mode):
            raise _error(errno.ENOTDIR, place.path)
        if self.names(place):
            raise _error(errno.ENOTEMPTY, place.path)
        if self._is_free(place.path):
            posix.rmdir(place.actual)
            return
        posix.rename(self.own_folder(place), self._temporary())  # With its marks.
        self._mark(place, _HIDDEN)

    def rename(self, source: Place, target: Place) -> None:
        is_folder = stat.S_ISDIR(posix.lstat(source.actual).st_mode)
        if source.path == target.path:
            return
        if target.path.startswith(source.path + "/"):
            raise _error(errno.EINVAL, target.path)
        if self._is_free(target.path):
            if is_folder and not self._is_free(source.path):  # As between disks, where shutil copies instead.
                raise _error(errno.EXDEV, source.path)
            posix.rename(self.own(source, keep_content=True), target.actual)
            self.changed()
            return
        self.own_folder(self._parent(target))
        upper, in_the_way = self._upper + target.path, _mode(target.actual)
        if in_the_way and is_folder:
            self.remove_folder(target)
        elif stat.S_ISDIR(in_the_way):
            raise _error(errno.EISDIR, target.path)
        if is_folder or source.lower is None:
            posix.rename(self.own_folder(source) if is_folder else source.actual, upper)
        elif _mode(upper):
            posix.unlink(upper)
        self._mark(target, source.lower or _HIDDEN)
        if source.lower is not None:
            self._mark(source, _HIDDEN)


def _is_system(path: str) -> bool:
    return path.startswith(_SYSTEM) and not (path + "/").startswith("/dev/shm/")


def _mode(path: str) -> int:
    """0 if there is nothing."""
    try:
        return posix.lstat(path).st_mode
    except OSError:
        return 0


def _link_target(path: str) -> str | None:
    try:
        return posix.readlink(path)
    except OSError:
        return None


def _make_folders(path: str) -> None:
    if not _mode(path):
        _make_folders(path.rpartition("/")[0])
        with contextlib.suppress(FileExistsError):
            posix.mkdir(path)


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)

"""Cuts a trace's event array into runs of whole events, without parsing it."""

import gzip
import os
import re
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO, cast

from xopen import xopen

from torchwhy.errors import TorchwhyError
from torchwhy.read import lookalikes
from torchwhy.read.repair import SEAM, is_event

CHUNK_BYTES = 1 << 20
MAX_EVENT_BYTES = 64 << 20  # also the limit for what stands before and after the events
MAX_TEXT_BYTES = 64 << 30
MAX_COMPRESSION, UNQUESTIONED_BYTES = 250, 512 << 20

_SEAM_SEARCH_BYTES = 4096
_MAX_TRIES = 100
_MAX_INNER_SEAMS = 8
_BARE_ARRAY = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[(?=\s*(?:\{|\]|$))")
_EVENTS_KEY = re.compile(rb'"traceEvents"\s*:\s*\[')
_ARRAY_END = re.compile(rb'(?:\}|^)\s*(?:,\s*)?\](?=\s*(?:,\s*(?:"|$)|\}|$))')

Chunk = list[bytes | memoryview]  # joined only by the process that decodes it


class EventArray:
    """One pass over a trace file. `head` is known at once; the other fields once `chunks` has ended."""

    def __init__(self, path: Path, stream: BufferedIOBase, stored: BinaryIO) -> None:
        self._path = path
        self._stream, self._stored = stream, stored
        self._stored_bytes = os.fstat(stored.fileno()).st_size if stored.seekable() else 0
        self._offset = 0
        self.damaged = False  # the compressed data ends early, or is corrupt
        self.closed = False  # the array's closing bracket was seen
        self.tail = b""
        self.head, self._first = self._read_head()

    def chunks(self) -> Iterator[Chunk]:
        """Runs of comma-separated events."""
        carry, block = b"", self._first or self._read(CHUNK_BYTES)
        while block:
            if seam := _last_seam(block):
                yield [carry, memoryview(block)[: seam.start() + 1]]
                carry = block[seam.end() :]
            elif seam := _last_seam(carry := carry + block):
                yield [carry[: seam.start() + 1]]
                carry = carry[seam.end() :]
            elif len(carry) > MAX_EVENT_BYTES:
                raise TorchwhyError(
                    f"{self._path} holds over {MAX_EVENT_BYTES >> 20} MiB of text with no whole event in it, "
                    "which is past the limit. Export the trace again."
                )
            # Growing the read keeps the search for a seam linear.
            block = self._read(max(CHUNK_BYTES, len(carry)))
        if last := self._finish(carry):
            yield [last]

    def share_read(self) -> float:
        return self._stored.tell() / self._stored_bytes if self._stored_bytes else 0

    def _check_size(self) -> None:
        if max(self._offset, self._stored_bytes) > MAX_TEXT_BYTES:
            limit = f"holds over {MAX_TEXT_BYTES >> 30} GiB of text"
        elif self._stored_bytes and self._offset > max(UNQUESTIONED_BYTES, MAX_COMPRESSION * self._stored.tell()):
            limit = f"unpacks to over {MAX_COMPRESSION} times its size, as no real trace does"
        else:
            return
        raise TorchwhyError(f"{self._path} {limit}, which is past the limit. Record fewer steps.")

    def _read_head(self) -> tuple[bytes, bytes]:
        text = self._read(CHUNK_BYTES)
        if not text and self.damaged:
            raise TorchwhyError(f"{self._path} is compressed data that is cut off or corrupt. Copy or export it again.")
        if lookalikes.is_archive(text):  # which may hold a trace's text as it is
            raise lookalikes.refusal(self._path, text)
        while not (opening := _BARE_ARRAY.match(text) or _EVENTS_KEY.search(text)):
            more = self._read(len(text)) if lookalikes.may_be_trace(text) else b""
            if not more or len(text) > MAX_EVENT_BYTES:
                raise lookalikes.refusal(self._path, text)
            text += more
        return text[: opening.end()], text[opening.end() :]

    def _finish(self, rest: bytes) -> bytes:
        """Split what follows the last sure seam into whole events and the keys after the array."""
        starts = [0]
        seams = SEAM.finditer(rest)
        seam = next(seams, None)
        for tries, end in enumerate(_ARRAY_END.finditer(rest)):
            while seam and seam.end() <= end.start():
                starts.append(seam.end())
                seam = next(seams, None)
            stop = end.start() + end[0].startswith(b"}")
            if stop == 0 or is_event(rest[:stop]) or _ends_an_event(rest, starts, stop):
                self.closed, self.tail = True, rest[end.end() :]
                return rest[:stop]
            if tries > _MAX_TRIES:
                break
        rest = rest.rstrip(b", \t\r\n\0")
        if is_event(rest):
            return rest
        # Keep what precedes the event that the cut went through.
        return rest[: max((cut.start() + 1 for cut in re.finditer(rb"\}\s*,\s*\{", rest)), default=0)]

    def _read(self, size: int) -> bytes:
        """Up to `size` bytes. Reads in steps, so that all that precedes a cut in compressed data is kept."""
        self._check_size()
        parts: list[bytes] = []
        try:
            while size > 0 and not self.damaged and (part := self._stream.read1(size)):
                parts.append(part)
                size -= len(part)
                self._offset += len(part)
        except Exception as error:  # each codec has error types of its own
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            self.damaged = True
            if isinstance(error, EOFError):
                parts.append(_rest_of_cut_gzip(self._path, self._offset))
        return b"".join(parts)


@contextmanager
def open_events(path: Path) -> Iterator[EventArray]:
    with open_stream(path) as (stream, stored):
        yield EventArray(path, stream, stored)


@contextmanager
def open_stream(path: Path) -> Iterator[tuple[BufferedIOBase, BinaryIO]]:
    """The content, and the file that it is unpacked from."""
    try:
        # By descriptor, so that the content decides the compression and the extension does not.
        with (
            open(path, "rb", buffering=0) as named,
            open(named.fileno(), "rb", closefd=False) as file,
            xopen(file, "rb", threads=0) as stream,
        ):
            yield cast(BufferedIOBase, stream), named
    except OSError as error:
        raise TorchwhyError(f"Cannot read {path}: {error.strerror or error}.") from error


def _last_seam(text: bytes) -> re.Match[bytes] | None:
    """The last seam that follows a whole event, and so cannot lie inside one."""
    reach = _SEAM_SEARCH_BYTES
    while True:
        seams = deque(SEAM.finditer(text, max(0, len(text) - reach)), maxlen=_MAX_TRIES)
        starts = [seam.end() for seam in seams]
        for position in range(len(seams) - 1, 0, -1):
            if _ends_an_event(text, starts[:position], seams[position].start() + 1):
                return seams[position]
        if reach >= len(text) or len(seams) == _MAX_TRIES:
            return None
        reach *= 16


def _ends_an_event(text: bytes, starts: Sequence[int], stop: int) -> bool:
    return any(is_event(text[start:stop]) for start in reversed(starts[-_MAX_INNER_SEAMS:]))


def _rest_of_cut_gzip(path: Path, offset: int) -> bytes:
    """The fast decompressor discards the block in which the data ends. The standard one hands it over."""
    parts: list[bytes] = []
    if path.is_file():
        with suppress(EOFError, OSError, zlib.error), gzip.open(path) as stream:
            stream.seek(offset)
            while part := stream.read1(CHUNK_BYTES):
                parts.append(part)
    return b"".join(parts)

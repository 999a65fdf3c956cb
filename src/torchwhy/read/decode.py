"""Decodes one file, on several cores when it is large.

Each process reads the whole file, which is cheap, and decodes only the chunks that it claims, which is
not. Helpers are forked: a process pool takes longer to start than a 50 MB trace takes to read.
"""

import gc
import os
import pickle
import signal
import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import BinaryIO

import msgspec

from torchwhy import progress
from torchwhy.cores import may_fork, usable_cores
from torchwhy.errors import TorchwhyError
from torchwhy.read.batch import Batch, BatchBuilder
from torchwhy.read.chunks import open_events
from torchwhy.read.header import Header, parse_header
from torchwhy.read.repair import JoinedTraces, refuse_second_array
from torchwhy.trace.names import STEP_PREFIX

MAX_PROCESSES = 8
BYTES_PER_PROCESS = 2 << 20
TYPICAL_COMPRESSION = 12
SURE_NESTING = 500  # the decoder goes as deep as Python's stack allows


class DecodedFile(msgspec.Struct, dict=True):
    path: Path
    header: Header
    batches: list[Batch]
    chunk_count: int
    has_all_events: bool
    cut_off: bool

    @cached_property
    def step_names(self) -> set[str]:
        return {name for batch in self.batches for name in batch.names if name.startswith(STEP_PREFIX)}

    @cached_property
    def host_pids(self) -> set[int | str]:
        return {
            batch.tracks[struct.unpack_from("i", batch.store[part.group, "track"], part.columns["track"])[0]][0]
            for batch in self.batches
            for part in batch.parts
            if part.group in ("label", "operator", "old_operator")
        }


def decode_file(path: Path, meanwhile: Callable[[], object] = lambda: None) -> DecodedFile:
    """`meanwhile` runs once the helpers are at work; callers spend that time on their slow imports."""
    if helper_count := _helper_count(path):
        with suppress(OSError, EOFError, pickle.UnpicklingError):  # no process to be had, or one died
            decoded = _decode_together(path, helper_count, meanwhile)
            claimed = sorted(index for batch in decoded.batches for index in batch.chunks)
            if claimed == list(range(decoded.chunk_count)):
                return decoded
    return _decode_claimed(path, count().__next__)


def text_bytes(path: Path) -> int:
    """A guess, for planning."""
    return path.stat().st_size * (1 if path.suffix == ".json" else TYPICAL_COMPRESSION)


def _helper_count(path: Path) -> int:
    if not may_fork() or not path.is_file():
        return 0
    return min(usable_cores(), MAX_PROCESSES, text_bytes(path) // BYTES_PER_PROCESS + 1) - 1


def _decode_together(path: Path, helper_count: int, meanwhile: Callable[[], object]) -> DecodedFile:
    with ExitStack() as stack:
        # Forked processes share a file's offset, which makes it a counter that needs no lock.
        tickets = stack.enter_context(open(path, "rb", buffering=0))

        def claim() -> int:
            return os.lseek(tickets.fileno(), 1, os.SEEK_CUR) - 1

        replies = [stack.enter_context(_helper(path, claim)) for _ in range(helper_count)]
        meanwhile()
        decoded = _decode_claimed(path, claim)
        for reply in replies:
            decoded.batches += pickle.load(reply)
        return decoded


@contextmanager
def _helper(path: Path, claim: Callable[[], int]) -> Iterator[BinaryIO]:
    read_end, write_end = os.pipe()
    with open(read_end, "rb") as reply, open(write_end, "wb") as sink:
        with warnings.catch_warnings():
            # The warning is about native threads, whose locks the helper never touches.
            warnings.simplefilter("ignore")
            pid = os.fork()
        if pid == 0:
            try:
                gc.disable()  # the parent's garbage is not the helper's to finalise
                reply.close()
                progress.listener.set(None)
                pickler = pickle.Pickler(sink, pickle.HIGHEST_PROTOCOL)
                pickler.fast = True  # a batch has no cycles, and remembering each name is slow
                pickler.dump(_decode_claimed(path, claim).batches)
                sink.flush()
            finally:
                os._exit(0)
        sink.close()
        try:
            yield reply
        finally:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def _decode_claimed(path: Path, claim: Callable[[], int]) -> DecodedFile:
    builder = BatchBuilder()
    try:
        with open_events(path) as array:
            index, claimed = -1, claim()
            for index, chunk in enumerate(array.chunks()):
                if index == claimed:
                    builder.add(index, chunk)
                    claimed = claim()
                    progress.report_progress("Reading the trace", array.share_read())
        refuse_second_array(b"}]" + array.tail)
    except RecursionError:
        raise TorchwhyError(
            f"{path} has JSON that nests over {SURE_NESTING} deep, which is past the limit. "
            "No profiler writes that: export the trace again."
        ) from None
    except JoinedTraces:
        raise TorchwhyError(f"{path} holds several traces joined together: pass a folder of their files.") from None
    header = parse_header(array.head + array.tail)
    is_object = b"{" in array.head
    ends_properly = array.closed and (not is_object or array.tail.rstrip().endswith(b"}"))
    return DecodedFile(
        path=path,
        header=header,
        batches=[builder.finish()],
        chunk_count=index + 1,
        has_all_events=array.closed and not header.source_was_cut,
        cut_off=array.damaged or not ends_properly,
    )

"""Runs one function on every rank of a job, on a standard Executor: local processes, or a Dask cluster."""

import gc
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from torchwhy import progress
from torchwhy.cores import may_fork, may_spawn, usable_cores
from torchwhy.errors import TorchwhyError
from torchwhy.read.rank_readers import RankReaders

if TYPE_CHECKING:
    from torchwhy.trace.events import Events

_Result = TypeVar("_Result")

BYTES_PER_WORKER, BYTES_PER_TEXT_BYTE = 100 << 20, 0.4
MEMORY_SHARE = 0.6
CONNECT_SECONDS = 10
_POLL_SECONDS = 0.2


def map_ranks(
    function: Callable[["Events"], _Result], job: RankReaders, cluster: str | None
) -> Generator[tuple[int, _Result | TorchwhyError], None, None]:
    """In the order of the ranks. One that cannot be read gives its error, and the rest go on."""
    with _executor(job, cluster) as executor:
        # Each result is dropped as it is handed on, and an executor without workers starts each only then.
        submitted = ((rank, executor.submit(_apply, function, read)) for rank, read in job.readers.items())
        pending = submitted if isinstance(executor, _Here) else _drained(deque(submitted))
        for done, (rank, future) in enumerate(pending):
            while True:
                progress.report_progress(f"Reading {len(job.readers):,} ranks", done / len(job.readers))
                if wait([future], _POLL_SECONDS).done:
                    break
            yield rank, _result(future, cluster)


def _drained(queue: deque[_Result]) -> Iterator[_Result]:
    while queue:
        yield queue.popleft()


def _apply(function: Callable[["Events"], _Result], read: Callable[[], "Events"]) -> _Result | TorchwhyError:
    silenced = progress.listener.set(None)
    try:
        return function(read())
    except TorchwhyError as error:
        return TorchwhyError(str(error))  # without its traceback, which holds the trace
    finally:
        progress.listener.reset(silenced)
        if not gc.isenabled():  # A run's events refer to themselves.
            gc.collect(0)


def _result(future: "Future[_Result | TorchwhyError]", cluster: str | None) -> _Result | TorchwhyError:
    try:
        return future.result()
    except BrokenExecutor as error:
        raise TorchwhyError("A worker was killed, probably for want of memory. Try --rank, or --cluster.") from error
    except Exception as error:
        if cluster is None or isinstance(error, CancelledError):
            raise
        return TorchwhyError(
            f"The cluster failed with {type(error).__name__}. Its workers need the memory for one rank, "
            "this release of torchwhy, and the files under the same path."
        )


@contextmanager
def _executor(job: RankReaders, cluster: str | None) -> Iterator[Executor]:
    if cluster is not None and not job.merged:
        with _dask_executor(cluster) as executor:
            yield executor
    elif (count := _local_workers(job)) > 1:
        with _pool(count) as pool:
            yield pool
    else:
        yield _Here()


class _Here(Executor):
    def submit(self, function: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> "Future[_Result]":
        future: Future[_Result] = Future()
        future.set_result(function(*args, **kwargs))
        return future


@contextmanager
def _dask_executor(address: str) -> Iterator[Executor]:
    try:
        from distributed.client import Client, ClosedClientError
    except ImportError as error:
        raise TorchwhyError("--cluster needs Dask: pip install distributed") from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TorchwhyError(f"No Dask scheduler answers at {address}. Give one such as tcp://HOST:8786.") from error
    try:
        with client:  # Closing it cancels what is left.
            while not client.nthreads():  # A batch system may take a while to start them.
                progress.report_progress("Waiting for the cluster's workers", 0)
                time.sleep(_POLL_SECONDS)
            yield client.get_executor(pure=False)
    except (OSError, CancelledError, ClosedClientError) as error:
        raise TorchwhyError(f"The Dask scheduler at {address} went away. Check its log and its time limit.") from error


def _local_workers(job: RankReaders) -> int:
    if job.merged or not (may_fork() or may_spawn.get()):
        return 1
    fitting = MEMORY_SHARE * _memory_bytes() / (BYTES_PER_WORKER + BYTES_PER_TEXT_BYTE * job.largest_bytes)
    return min(usable_cores(), len(job.readers), int(fitting), 61)  # Windows allows no more


def _memory_bytes() -> int:
    """The machine's, or the container's if that is less."""
    limits = [8 << 30]
    with suppress(AttributeError, ValueError):
        limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)


@contextmanager
def _pool(count: int) -> Iterator[Executor]:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork" if may_fork() else "spawn"), _start_worker)
    try:
        if may_fork():  # Ctrl-C in the middle of a fork would be lost, or reach a worker before it can ignore it.
            blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            try:
                pool.submit(int)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        yield pool
    except BaseException:
        # Shutting down would first finish the ranks in hand, which can take minutes.
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        raise
    finally:
        pool.shutdown()


def _start_worker() -> None:
    """Ctrl-C is the parent's to handle, and a worker never outlives it. The thread also keeps it from forking."""
    from multiprocessing import parent_process

    def follow_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()
    gc.freeze()
    threading.Thread(target=follow_parent, daemon=True).start()

"""Order-preserving parallel maps over threads or forked processes."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from burnish import reuse_large_buffers
from burnish.errors import BurnishError

tqdm.monitor_interval = 0  # Its monitor thread would still be running at the next fork.

_MAX_CHUNK_SIZE = 8  # Items per task of a process pool.
_limit_lock = threading.Lock()
_worker_function: Callable[[Any], Any]


def count_cores() -> int:
    return os.process_cpu_count() or 1


def can_fork() -> bool:
    """Return whether a library function may call `map_in_processes` in this program.

    Another thread could hold a lock at the fork, and a worker process has no cores to spare.
    """
    is_single_threaded = threading.active_count() == 1 and not multiprocessing.parent_process()
    return sys.platform == "linux" and is_single_threaded and count_cores() > 1


def map_in_threads[Item, Outcome](
    function: Callable[[Item], Outcome], items: Sequence[Item], label: str | None = None
) -> Iterator[Outcome]:
    """Yield `function(item)` for each item, in order, with one thread per core.

    With a `label`, a long batch shows a progress bar. Threads are safe in any program, and the
    numba kernels, OpenCV, libsvm and onnxruntime release the GIL.
    """
    with limit_library_threads(), ThreadPoolExecutor(count_cores()) as pool:
        yield from _map_in_order(pool, lambda chunk: list(map(function, chunk)), items, 1, label)


def map_in_processes[Item, Outcome](
    function: Callable[[Item], Outcome], items: Sequence[Item], label: str | None = None
) -> Iterator[Outcome]:
    """As `map_in_threads`, but also fast for small items, where threads contend for the GIL.

    It forks, so use it in commands and not in services. Side effects of `function` are lost.
    """
    if len(items) < 2:
        yield from map(function, items)
        return
    if sys.platform != "linux":  # Forking is unsafe elsewhere.
        yield from map_in_threads(function, items, label)
        return
    from concurrent.futures import ProcessPoolExecutor

    fork_context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(
        min(count_cores(), len(items)), fork_context, _initialise_worker, (function,)
    )
    chunk_size = min(1 + len(items) // (32 * count_cores()), _MAX_CHUNK_SIZE)
    try:
        with limit_library_threads(), pool:
            yield from _map_in_order(pool, _process_chunk, items, chunk_size, label)
    except BrokenExecutor as error:
        raise BurnishError(
            "a worker process was killed, possibly because memory ran out"
        ) from error


def _map_in_order[Item, Outcome](
    pool: Executor,
    function: Callable[[Sequence[Item]], list[Outcome]],
    items: Sequence[Item],
    chunk_size: int,
    label: str | None,
) -> Iterator[Outcome]:
    """Submit chunks of `chunk_size` items, at most two per core ahead of the consumer."""
    pending_chunks = deque(
        items[start : start + chunk_size] for start in range(0, len(items), chunk_size)
    )
    futures: deque[Future[list[Outcome]]] = deque()

    def submit_chunks() -> None:
        while pending_chunks and len(futures) < 2 * count_cores():
            futures.append(pool.submit(function, pending_chunks.popleft()))

    submit_chunks()
    with tqdm(
        desc=label,
        total=len(items),
        disable=not label,
        delay=2,
        miniters=1,
        mininterval=0.1 if sys.stderr.isatty() else 5,
        leave=False,
    ) as progress:
        while futures:
            results = futures.popleft().result()
            submit_chunks()
            yield from results
            progress.update(len(results))


def _initialise_worker(function: Callable[[Any], Any]) -> None:
    global _worker_function
    _worker_function = function
    reuse_large_buffers()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_terminate_with_parent, daemon=True).start()


def _terminate_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _process_chunk(chunk: Sequence[Any]) -> list[Any]:
    return list(map(_worker_function, chunk))


@contextmanager
def limit_library_threads() -> Iterator[None]:
    """Limit BLAS and OpenCV to one thread each, to avoid oversubscribing the cores."""
    with ExitStack() as limits:
        if _limit_lock.acquire(blocking=False):  # Only the outermost batch restores limits.
            limits.callback(_limit_lock.release)
            limits.enter_context(_get_threadpool_controller(len(sys.modules)).limit(limits=1))
            if cv2 := sys.modules.get("cv2"):
                limits.callback(cv2.setNumThreads, cv2.getNumThreads())
                cv2.setNumThreads(1)
        yield


@lru_cache(1)
def _get_threadpool_controller(module_count: int) -> ThreadpoolController:
    """Cached by `module_count`: the scan takes milliseconds, and only an import changes it."""
    return ThreadpoolController()

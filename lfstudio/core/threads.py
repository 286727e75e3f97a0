"""Thread pools. Only the encoder, BLAS and large NumPy operations release the GIL."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import copy_context

from threadpoolctl import threadpool_limits

from lfstudio.core.progress import ProgressCallback, track_progress, use_display


def limit_blas_threads() -> AbstractContextManager[object]:
    """Use one BLAS thread, for reproducible sums and to avoid oversubscribing a thread pool.

    Enter it before starting the pool: the first thread to set OpenBLAS's limit controls it.
    """
    return threadpool_limits(1, "blas")


def map_in_threads[T, R](
    function: Callable[[T], R], items: Sequence[T], max_workers: int = sys.maxsize
) -> Iterator[R]:
    """Like `map`, with one item per core, which is faster than all cores on each item."""
    if len(items) < 2:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(min(os.process_cpu_count() or 1, max_workers)) as pool:
        yield from pool.map(function, items)


@contextmanager
def run_in_background(task: Callable[[], object]) -> Iterator[None]:
    """Run `task` on another thread, and join it at the end of the block.

    It must not use the database, nor import a library while the block does. If the block fails
    or is interrupted, the task is cancelled at its next progress report.
    """
    cancelled = threading.Event()
    caller_context = copy_context()

    @contextmanager
    def track_cancellable(title: str, total: int | None) -> Iterator[ProgressCallback]:
        with caller_context.run(track_progress, title, total) as advance:

            def advance_or_cancel(count: int) -> None:
                if cancelled.is_set():
                    raise CancelledError
                advance(count)

            yield advance_or_cancel

    def run_task() -> None:
        with use_display(track_cancellable):
            task()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(run_task)
        try:
            yield
            future.result()
        finally:
            cancelled.set()

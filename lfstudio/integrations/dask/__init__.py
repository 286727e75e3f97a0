"""Task executors: this process, or the workers of a Dask cluster.

Only bytes stay in a worker's memory between tasks, so Dask never spills a pickle to disk.
"""

import gc
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

from lfstudio import __version__
from lfstudio.core.errors import InputError, LfstudioError, ServiceError
from lfstudio.core.progress import track_progress

type Task = Callable[[bytes, Any, Path], bytes]
"""Takes the payload that all tasks share, one item and an empty temporary directory."""
type TaskMapper = Callable[[str, Task, bytes, Sequence[Any]], Iterator[bytes]]
"""Takes a progress title, a task, its payload and the items. Yields in order of completion."""

_CONNECT_TIMEOUT = 10
# Users' LFs need not be thread-safe, and the encoder uses all cores by itself.
_worker_lock = threading.Lock()


@contextmanager
def connect_scheduler(address: str | None) -> Iterator[TaskMapper]:
    """Run tasks on the cluster at `address`, or in this process if it is None."""
    if address is None:
        yield _map_locally
        return
    try:
        from distributed import Client
    except ImportError as error:
        hint = 'For --scheduler: pip install "dask[distributed]"'
        raise InputError("Dask is not installed.", code="dask_missing", hint=hint) from error
    # A client that failed to connect has a finalizer that takes the lock under which a new client
    # starts its event loop. Collected in that loop's thread, it would deadlock the start.
    gc.collect()
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        message = f"There is no Dask scheduler at {address!r} ({error})."
        hint = "Give the address that `dask scheduler` prints, such as tcp://host:8786."
        raise ServiceError(
            message, code="scheduler_unreachable", hint=hint, scheduler=address
        ) from error
    with client:
        yield partial(_map_on_cluster, client)


def _map_locally(title: str, task: Task, payload: bytes, items: Sequence[Any]) -> Iterator[bytes]:
    with track_progress(title, len(items)) as advance:
        for item in items:
            with tempfile.TemporaryDirectory() as directory:
                yield task(payload, item, Path(directory))
            advance(1)


def _map_on_cluster(
    client: Any, title: str, task: Task, payload: bytes, items: Sequence[Any]
) -> Iterator[bytes]:
    import dask
    from distributed import as_completed

    if not items:
        return
    try:
        # A task's result, unlike scattered data, is recomputed when its worker dies.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "10 GB"}):
            payload_future = client.submit(bytes, payload, pure=False)
        # Round-robin, as Dask would otherwise queue the first tasks on the worker that has the
        # payload. Idle workers still steal queued tasks.
        workers: list[list[str] | None] = [[address] for address in client.nthreads()]
        submit = partial(client.submit, _run_on_worker, pure=False)
        futures = as_completed(loop=client.loop)
        for item, worker in zip(items, cycle(workers or [None])):
            arguments = item, task, payload_future, __version__
            futures.add(submit(*arguments, workers=worker, allow_other_workers=bool(worker)))
        if not client.nthreads():
            with track_progress("Waiting for the cluster's first worker"):
                client.wait_for_workers(1)
        with track_progress(title, len(items)) as advance:
            for future in futures:
                yield future.result()
                advance(1)
    except LfstudioError:
        raise
    except Exception as error:
        raise ServiceError(
            f"The Dask cluster failed: {type(error).__name__}: {error}\n"
            f"Its scheduler and workers need lfstudio {__version__}, and each worker "
            "about 2 GB of memory. Run the command again to resume.",
            code="cluster_failed",
        ) from error


def _run_on_worker(item: Any, task: Task, payload: bytes, client_version: str) -> bytes:
    from distributed import get_worker

    worker = get_worker()
    if client_version != __version__:
        raise ServiceError(
            f"The worker at {worker.address} has lfstudio {__version__}, and this machine has "
            f"{client_version}. Install one version everywhere.",
            code="worker_version_mismatch",
        )
    # Dask clears a dead worker's local directory, so a kill leaves no messages on disk.
    with _worker_lock, tempfile.TemporaryDirectory(dir=worker.local_directory) as directory:
        return task(payload, item, Path(directory))

"""Where blocks run: in this process, in local processes or on a Dask cluster."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from recalsim.documents.shipping import edition
from recalsim.errors import InputError, UserCodeError, WorkError
from recalsim.memory import keep_freed_blocks

MAX_WORKERS = 1024
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_PATIENCE = 60  # seconds for a cluster to replace the last of its workers


@dataclass(frozen=True)
class Workers:
    executor: Executor
    slots: Callable[[], int]
    """How many blocks to have under way. A cluster can grow and shrink."""


class _ThisProcess(Executor):
    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


THIS_PROCESS = Workers(_ThisProcess(), lambda: 1)


def cores() -> int:
    """Those that this process may use, which a container or a batch system can limit."""
    import loky

    return int(loky.cpu_count())


@contextmanager
def processes(count: int) -> Iterator[Workers]:
    """Unlike the standard pool, loky's needs no `__main__` guard in the user's script."""
    import loky

    executor = loky.get_reusable_executor(
        count,
        timeout=600,  # idle workers that leave after the usual 10 s meet a notebook's next run
        initializer=_serve,
        initargs=(os.getpid(), edition()),  # other arguments bring new workers
        env=dict.fromkeys(_THREADS, "1"),
    )
    try:
        yield Workers(executor, lambda: 2 * count)
    except BaseException as error:
        executor.shutdown(kill_workers=True)
        if isinstance(error, BrokenExecutor):
            raise WorkError(
                "a worker died, perhaps for lack of memory.\n"
                "Run again with fewer workers. Finished replicates are kept."
            ) from error
        raise


def _serve(parent: int, _: object) -> None:
    """Leave interrupts to the parent, and end with it however it ends."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    keep_freed_blocks()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


@contextmanager
def cluster(address_or_client: Any) -> Iterator[Workers]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        remedy = 'Install the extra: pip install ".[cluster]" in the checkout.'
        raise InputError("a cluster needs dask.distributed.", remedy) from None
    with ExitStack() as stack:
        client = address_or_client
        if isinstance(client, str):
            try:
                client = stack.enter_context(Client(client, timeout=10, set_as_default=False))
            except (OSError, ValueError) as error:
                cause = f'no Dask scheduler answers at "{address_or_client}".'
                raise InputError(cause, "Give the address that it printed.") from error
        executor = client.get_executor(pure=False)
        try:
            yield Workers(executor, _Slots(client))
        except Exception as error:
            if isinstance(error.__cause__, UserCodeError):  # which Dask could not pickle
                raise error.__cause__ from None
            if isinstance(error, KilledWorker):
                raise _lost("workers keep dying, perhaps for lack of memory") from error
            if isinstance(error, CancelledError | ConnectionError) or client.status != "running":
                raise _lost("the cluster closed, or can no longer be reached") from error
            raise
        finally:
            with suppress(Exception):  # a closed cluster has nothing to cancel
                executor.shutdown(wait=False)


def _lost(cause: str) -> WorkError:
    return WorkError(f"{cause}.\nStart the cluster and run again: it resumes from its checkpoints.")


@dataclass
class _Slots:
    """Counts a cluster's threads. The first may be long in coming, as in a batch queue."""

    client: Any
    threads: int | None = None
    deadline: float = float("inf")

    def __call__(self) -> int:
        before, self.threads = self.threads, sum(self.client.nthreads().values())
        if not self.threads and before != 0:
            logging.getLogger("recalsim").warning("The cluster has no workers. Waiting for one.")
            self.deadline = time.monotonic() + _PATIENCE if before else self.deadline
        if not self.threads and time.monotonic() > self.deadline:
            raise _lost(f"the cluster lost its last worker, and none came in {_PATIENCE} seconds")
        return 2 * max(1, self.threads)

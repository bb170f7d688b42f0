"""Where blocks run: in this process, in local processes or on a Dask cluster."""

import signal
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from recalsim.errors import InputError, WorkError

MAX_WORKERS = 1024
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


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
        count, initializer=_leave_interrupts_to_the_parent, env=dict.fromkeys(_THREADS, "1")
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


def _leave_interrupts_to_the_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def cluster(address_or_client: Any) -> Iterator[Workers]:
    try:
        from distributed import Client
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
        stack.callback(executor.shutdown, wait=False)
        yield Workers(executor, lambda: 2 * max(1, sum(client.nthreads().values())))

"""Choose where dask computes: on this machine's threads, or on a dask.distributed cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import dask
from dask.system import CPU_COUNT

from fieldgen.core.errors import FieldgenError

if TYPE_CHECKING:
    from distributed import Client

_SECONDS_TO_CONNECT = 5
_SECONDS_FOR_A_WORKER = 120


@contextmanager
def compute_on(scheduler: str | None, workers: int | None) -> Iterator["Client | None"]:
    """Make dask compute on the cluster whose `scheduler` has this address, or else on `workers` threads.

    Yields the cluster's client, or None. By default there is one thread a core.
    """
    if workers is not None and workers < 1:
        raise FieldgenError(f"workers is {workers}. It must be at least 1.")
    if scheduler is None:
        with dask.config.set(scheduler="threads", num_workers=workers or CPU_COUNT):
            yield None
        return
    if workers is not None:
        raise FieldgenError("A cluster brings its own workers. Give scheduler or workers, not both.")

    from distributed import KilledWorker
    from distributed.client import ClosedClientError, FutureCancelledError

    with _connect(scheduler) as client, dask.config.set(scheduler=client.get):
        try:
            yield client
        except KilledWorker as error:
            raise FieldgenError(
                f"Workers of {scheduler} died again and again on one piece of work, most often for lack of "
                "memory. See their logs, then repeat the command to resume."
            ) from error
        except (ClosedClientError, FutureCancelledError) as error:
            raise FieldgenError(
                f"The scheduler at {scheduler} was lost. Start it again, then repeat the command to resume."
            ) from error


def _connect(scheduler: str) -> "Client":
    from distributed import Client

    try:
        # A default client that fails to connect leaves dask unusable for the rest of the process.
        client = Client(scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FieldgenError(
            f"No dask scheduler answers at {scheduler!r}. Give the address that `dask scheduler` prints, "
            "such as tcp://HOST:8786."
        ) from error
    try:
        client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
    except TimeoutError:
        client.close()
        raise FieldgenError(
            f"The scheduler at {scheduler} has no workers. Start some with `dask worker {scheduler}`."
        ) from None
    return client

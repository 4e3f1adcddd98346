"""Run simulations on this machine's threads or on a cluster's workers, each with its own GPU if it has one.

A cluster only simulates. Its results come back to be written here, so it needs no shared file system.
"""

import ctypes.util
import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import dask

from fieldgen.core.cluster import compute_on
from fieldgen.core.errors import FieldgenError, unknown

if TYPE_CHECKING:
    from distributed import Client

_thread = threading.local()
_thread_numbers = itertools.count()


@dataclass(frozen=True)
class Workers:
    """`threads` evaluates dask arrays, and keeps `slots` pieces of work under way."""

    client: "Client | None"
    threads: ThreadPoolExecutor
    slots: int
    on_gpu: bool

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function here, or on the cluster, which repeats it elsewhere if its worker is lost."""
        if self.client is None:
            return function(*arguments)
        return self.client.submit(function, *arguments, pure=False).result()

    def stop(self) -> None:
        """Drop the work that has not begun, and free the threads that wait for the cluster."""
        self.threads.shutdown(wait=False, cancel_futures=True)
        if self.client is not None:
            self.client.close()


@contextmanager
def start_workers(scheduler: str | None, workers: int | None, device: str | None) -> Iterator[Workers]:
    """By default GPUs are used if every worker has one."""
    if device not in (None, "cpu", "cuda"):
        raise unknown("device", device, ("cpu", "cuda"))
    with compute_on(scheduler, workers) as client:
        gpus = 0 if device == "cpu" else min(client.run(count_gpus).values()) if client else count_gpus()
        if device == "cuda" and not gpus:
            raise FieldgenError("device is cuda, but torch sees no GPU on a worker. Use --device cpu.")
        if client is None:
            slots = workers or gpus or dask.config.get("num_workers")
        else:
            slots = 2 * sum(client.nthreads().values())
        with ThreadPoolExecutor(slots) as threads, dask.config.set(scheduler="threads", pool=threads):
            started = Workers(client, threads, slots, gpus > 0)
            try:
                yield started
            finally:
                started.stop()


@cache
def count_gpus() -> int:
    """The GPUs that torch can use. Where there is no driver, this saves the seconds of importing it."""
    if not any(map(ctypes.util.find_library, ("cuda", "nvcuda"))):
        return 0
    from fieldgen.core.devices import usable_gpus

    return usable_gpus()


def own_device() -> str:
    """A machine's GPUs are dealt out in turn to its cluster workers, or else to the threads that ask."""
    if not hasattr(_thread, "number"):
        _thread.number = _worker_number()
    return f"cuda:{_thread.number % count_gpus()}"


def _worker_number() -> int:
    from distributed import get_client, get_worker

    try:
        address = get_worker().address
    except ValueError:
        return next(_thread_numbers)
    host = address.rpartition(":")[0]
    return sorted(other for other in get_client().nthreads() if other.rpartition(":")[0] == host).index(
        address
    )

"""Map work over this machine's threads or a dask.distributed cluster, in order and resumably.

The work and its arguments are sent to the workers, and the results come back to this process.
"""

import itertools
import logging
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

import dask
from dask.system import CPU_COUNT

from fieldgen.core import plugins
from fieldgen.core.checkpoints import Checkpoints
from fieldgen.core.errors import FieldgenError
from fieldgen.core.extras import require

if TYPE_CHECKING:
    from distributed import Client

Argument = TypeVar("Argument")
Result = TypeVar("Result")
Threads = tuple[Executor, int]
"""A pool and its size."""

_client: ContextVar["Client | None"] = ContextVar("client", default=None)
_threads: ContextVar[Threads | None] = ContextVar("threads", default=None)
_this_thread = threading.local()
_thread_numbers = itertools.count()

# One piece runs and one waits, so that no thread idles while a result is written.
_PIECES_A_THREAD = 2
_SECONDS_TO_CONNECT = 5
_SECONDS_FOR_A_WORKER = 120
_WARN_FROM = "distributed.admin.large-graph-warning-threshold"


@contextmanager
def cluster(workers: int | None = None, scheduler: str | None = None) -> Iterator[None]:
    """Within it, sample, reconstruct and evaluate on other processes, with the same results.

    `workers` starts that many here, so a script needs `if __name__ == "__main__":`. `scheduler` is the
    address of a running dask.distributed cluster. With neither, or one worker, this process does the work.
    """
    _check(workers, scheduler)
    with ExitStack() as stack:
        if workers and workers > 1:
            options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
            local = require("distributed").LocalCluster(
                n_workers=workers, threads_per_worker=1, memory_limit=0, **options
            )
            scheduler = stack.enter_context(local).scheduler_address
        if scheduler is not None:
            # Only pieces go there. All else that dask computes, such as reading a context, stays here.
            here = {"scheduler": dask.config.get("scheduler", None), _WARN_FROM: "1 TB"}
            stack.enter_context(start_workers(scheduler=scheduler))
            stack.enter_context(dask.config.set(here))
        yield


@contextmanager
def start_workers(workers: int | None = None, scheduler: str | None = None) -> Iterator[None]:
    """Within it, `map_in_order` and dask arrays use the cluster at `scheduler`, or else `workers` threads.

    By default there is one thread a core.
    """
    _check(workers, scheduler)
    with ExitStack() as stack:
        if scheduler is None:
            client, size = None, workers or CPU_COUNT
            stack.callback(
                _threads.reset, _threads.set((stack.enter_context(ThreadPoolExecutor(size)), size))
            )
            stack.enter_context(dask.config.set(scheduler="threads", num_workers=size))
        else:
            client = stack.enter_context(_connected(scheduler))
            stack.enter_context(dask.config.set(scheduler=client.get))
        stack.callback(_client.reset, _client.set(client))
        yield


def map_in_order(
    work: Callable[[Argument], Result],
    arguments: Iterable[Argument],
    checkpoints: Checkpoints | None = None,
    threads: Threads | None = None,
) -> Generator[Result, None, None]:
    """Yield `work(argument)` for each argument, with only a few under way, so that memory stays flat.

    Results among the `checkpoints` are read, and the others are added. The work runs on the cluster if there
    is one, or on `threads`, or on those of `start_workers`, or else in this thread.
    """
    client, threads, waiting = _client.get(), threads or _threads.get(), deque[tuple[Argument, Any, Any]]()
    ahead = _PIECES_A_THREAD * (sum(client.nthreads().values()) if client else threads[1] if threads else 0)
    # A task, unlike scattered data, is repeated if its worker is lost.
    sent = client.submit(_unpack, _pack(work), pure=False) if client else None

    def begin(argument: Argument) -> tuple[Argument, Any, Any]:
        if checkpoints and (kept := checkpoints.get(argument)) is not None:
            return argument, kept, None
        if client:
            return argument, None, client.submit(_on_worker, sent, _pack(argument), pure=False)
        return argument, None, threads[0].submit(work, argument) if threads else None

    def end(argument: Argument, kept: Any, future: Any) -> Any:
        if kept is not None:
            return kept
        result: Any = future.result() if future else work(argument)
        if client:
            result, told = result
            for message, category in told:
                warnings.warn(message, category, stacklevel=2)
        if checkpoints:
            checkpoints.put(argument, result)
        return result

    try:
        for argument in arguments:
            waiting.append(begin(argument))
            if len(waiting) > ahead:
                yield end(*waiting.popleft())
        while waiting:
            yield end(*waiting.popleft())
    finally:
        for *_, future in waiting:
            if future:
                future.cancel()


@contextmanager
def map_by_number(
    work: Callable[[Argument], Result],
    arguments: Sequence[Argument],
    checkpoints: Checkpoints | None = None,
    threads: Threads | None = None,
    seen: Callable[[Result], None] = lambda _: None,
) -> Iterator[Callable[[int], Result]]:
    """Yield a function that gives any result of `map_in_order`, for one thread that asks in its own order.

    Each is shown to `seen` as it is finished. With `checkpoints`, none is held in memory.
    """
    done: list[Result | None] = []

    def piece(number: int) -> Result:
        while len(done) <= number:
            seen(result := next(results))
            done.append(None if checkpoints else result)
            if len(done) > number:
                return result
        if (kept := checkpoints.get(arguments[number]) if checkpoints else done[number]) is None:
            raise FieldgenError("A finished piece was removed or damaged meanwhile. Repeat the command.")
        return kept

    with closing(map_in_order(work, arguments, checkpoints, threads)) as results:
        yield piece


def on_each_worker(function: Callable[[], Result]) -> list[Result]:
    """What a function returns on every worker of the cluster, or here if there is none."""
    return list(client.run(function).values()) if (client := _client.get()) else [function()]


def worker_number() -> int:
    """Count, from 0, a machine's cluster workers or else the threads that ask: to deal out its GPUs."""
    if not hasattr(_this_thread, "number"):
        on_cluster = getattr(_this_thread, "on_cluster", False)
        _this_thread.number = _number_on_host() if on_cluster else next(_thread_numbers)
    return int(_this_thread.number)


def _number_on_host() -> int:
    from distributed import get_client, get_worker

    address = get_worker().address
    host = address.rpartition(":")[0]
    neighbours = sorted(other for other in get_client().nthreads() if other.rpartition(":")[0] == host)
    return neighbours.index(address)


def _check(workers: int | None, scheduler: str | None) -> None:
    if workers is not None and workers < 1:
        raise FieldgenError(f"workers is {workers}. It must be at least 1.")
    if workers is not None and scheduler is not None:
        raise FieldgenError("A cluster brings its own workers. Give scheduler or workers, not both.")


@contextmanager
def _connected(scheduler: str) -> Iterator["Client"]:
    require("distributed")
    from distributed import KilledWorker
    from distributed.client import ClosedClientError, FutureCancelledError

    with _connect(scheduler) as client:
        try:
            if plugins.SOURCES:
                _send_plugins(client, dict(plugins.SOURCES))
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


def _send_plugins(client: "Client", sources: dict[str, str]) -> None:
    """To every worker, and to those that join later."""
    from distributed import WorkerPlugin

    class Plugins(WorkerPlugin):
        def setup(self, worker: object) -> None:
            plugins.run_sources(sources)

    client.register_plugin(Plugins(), name="fieldgen-plugins")


def _pack(thing: Any) -> bytes:
    """As bytes, dask neither looks into it for tasks nor needs fieldgen on its scheduler."""
    from distributed.protocol.pickle import dumps

    return dumps(thing)


def _unpack(packed: bytes) -> Any:
    from distributed.protocol.pickle import loads

    return loads(packed)


def _on_worker(work: Callable[[Any], Any], argument: bytes) -> tuple[Any, list[tuple[str, type[Warning]]]]:
    _client.set(None)  # A worker in the same process may have inherited it.
    _this_thread.on_cluster = True
    with warnings.catch_warnings(record=True) as told:
        return work(_unpack(argument)), [(str(one.message), one.category) for one in told]

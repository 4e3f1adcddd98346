"""Work through the pieces of a long job in order, here or on a dask.distributed cluster.

The work and its arguments are sent to the workers, and only this process writes the results.
"""

import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from dask.base import tokenize

from fieldgen.core.errors import FieldgenError
from fieldgen.core.shelf import Shelf
from fieldgen.core.workers import _client, cluster  # noqa: F401

if TYPE_CHECKING:
    pass

Results = Generator[tuple[str, Any], None, None]

_AHEAD_A_THREAD = 2
_WARN_FROM = "distributed.admin.large-graph-warning-threshold"


def results(
    work: Callable[[Any], Any],
    arguments: Iterable[Any],
    shelf: Shelf | None = None,
    threads: tuple[Executor, int] | None = None,
) -> Results:
    """The name and the result of each piece. Those on the shelf are read, and the others are put there.

    Outside a cluster they are computed by `threads`, which are a pool and its size, or else in this thread.
    """
    client, waiting = _client.get(), deque[tuple[str, Any, Any, Any]]()
    ahead = _AHEAD_A_THREAD * (sum(client.nthreads().values()) if client else threads[1] if threads else 0)
    # A task, unlike scattered data, is repeated if its worker is lost.
    sent = client.submit(_unpack, _pack(work), pure=False) if client else None

    def begin(argument: Any) -> tuple[str, Any, Any, Any]:
        name = tokenize(argument) if shelf else ""
        if shelf and (kept := shelf.get(name)) is not None:
            return name, argument, kept, None
        if client:
            return name, argument, None, client.submit(_on_worker, sent, _pack(argument), pure=False)
        return name, argument, None, threads[0].submit(work, argument) if threads else None

    def end(name: str, argument: Any, kept: Any, future: Any) -> tuple[str, Any]:
        if kept is not None:
            return name, kept
        result = future.result() if future else work(argument)
        if client:
            result, told = result
            for message, category in told:
                warnings.warn(message, category, stacklevel=2)
        if shelf:
            shelf.put(name, result)
        return name, result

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
def by_number(
    finished: Results, shelf: Shelf | None, seen: Callable[[Any], None]
) -> Iterator[Callable[[int], Any]]:
    """Yield a function that gives any piece of `results`, for a writer that asks in an order of its own.

    Each is shown to `seen` as it is finished. Those that have a shelf are not held in memory.
    """
    done: list[Any] = []

    def piece(number: int) -> Any:
        while len(done) <= number:
            name, result = next(finished)
            seen(result)
            done.append(name if shelf else result)
            if len(done) > number:
                return result
        if (result := shelf.get(done[number]) if shelf else done[number]) is None:
            raise FieldgenError("A finished piece was removed or damaged meanwhile. Repeat the command.")
        return result

    with closing(finished):
        yield piece


def _pack(thing: Any) -> bytes:
    """As bytes, dask neither looks into it for tasks nor needs fieldgen on its scheduler."""
    from distributed.protocol.pickle import dumps

    return dumps(thing)


def _unpack(packed: bytes) -> Any:
    from distributed.protocol.pickle import loads

    return loads(packed)


def _on_worker(work: Callable[[Any], Any], argument: bytes) -> tuple[Any, list[tuple[str, type[Warning]]]]:
    _client.set(None)  # A worker in the same process may have inherited it.
    with warnings.catch_warnings(record=True) as told:
        return work(_unpack(argument)), [(str(one.message), one.category) for one in told]

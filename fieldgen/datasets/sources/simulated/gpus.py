"""Find the GPUs of the workers, and deal them out."""

import ctypes.util
from functools import cache

from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.core.workers import on_each_worker, worker_number


def gpus_to_use(device: str | None) -> int:
    """How many GPUs every worker has, or 0 if the CPU is asked for."""
    if device not in (None, "cpu", "cuda"):
        raise unknown("device", device, ("cpu", "cuda"))
    count = 0 if device == "cpu" else min(on_each_worker(count_gpus))
    if device == "cuda" and not count:
        raise FieldgenError("device is cuda, but torch sees no GPU on a worker. Use --device cpu.")
    return count


@cache
def count_gpus() -> int:
    """The GPUs that torch can use. Where there is no driver, this saves the seconds of importing it."""
    if not any(map(ctypes.util.find_library, ("cuda", "nvcuda"))):
        return 0
    from fieldgen.core.devices import usable_gpus

    return usable_gpus()


def own_device() -> str:
    """The GPU of this cluster worker or thread."""
    return f"cuda:{worker_number() % count_gpus()}"

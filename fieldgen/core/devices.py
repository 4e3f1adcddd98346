"""Choose a device, and the precision that suits it."""

import os
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

import torch

from fieldgen.core.errors import FieldgenError

_CELLS_AT_ONCE = {"cpu": 2**15, "cuda": 2**22}
_SHARE_OF_FREE_MEMORY = 0.5
"""The rest is for the allocator's gaps and for other processes. A larger share fills a small card better."""
_MOST_THREADS = 8
"""More would mostly wait for Python's lock."""

T = TypeVar("T")


def usable_gpus() -> int:
    """The number of GPUs that torch can run on. Its own count includes those whose driver is too old."""
    if torch.cuda.is_available():
        return torch.cuda.device_count()
    if torch.cuda.device_count():
        warnings.warn(
            f"This machine has a GPU, but its driver does not start CUDA {torch.version.cuda}, which this "
            "torch needs. So only the CPU is used. Update the driver, or install a torch built for an older "
            "CUDA.",
            stacklevel=3,
        )
    return 0


def choose_device(name: str | None = None) -> torch.device:
    """The device that was asked for, else this process's GPU, else the CPU."""
    if name is None:
        name = "cuda" if usable_gpus() else "cpu"
    kind, _, index = name.partition(":")
    if kind not in ("cpu", "cuda") or (index and not index.isdigit()):
        raise FieldgenError(f"Unknown device {name!r}. Choose cpu, cuda, or cuda:N.")
    if kind == "cpu":
        return torch.device("cpu")
    number = int(index or os.environ.get("LOCAL_RANK", "0"))
    if number >= (count := usable_gpus()):
        raise FieldgenError(f"There is no CUDA device {number}: torch can use {count}. Use --device cpu.")
    return torch.device("cuda", number)


def use_device(device: torch.device) -> None:
    """Make this thread's work with CUDA go to `device`, and not to the first GPU."""
    if device.type == "cuda":
        torch.cuda.set_device(device)


def fields_at_once(fields: torch.Tensor) -> int:
    """How many fields like these, (..., y, x), to denoise in one call: enough to fill their device."""
    return max(1, _CELLS_AT_ONCE["cpu" if fields.is_cpu else "cuda"] // fields.shape[-2:].numel())


class Batches:
    """Works through fields in batches of at most `size`, which halve whenever memory runs out.

    On a GPU the first field goes alone. The memory that it took, and what the card has free, set the size.
    """

    def __init__(self, size: int, device: torch.device) -> None:
        self.size, self._device, self._measured = size, device, device.type != "cuda"

    def map(self, work: Callable[[slice], T], count: int) -> list[T]:
        """`work` of consecutive slices of `count` fields. It must be safe to repeat."""
        results, start = [], 0
        while start < count:
            part = slice(start, min(start + self.size, count) if self._measured else start + 1)
            try:
                results.append(work(part) if self._measured else self._measure(work, part))
                start = part.stop
            except torch.OutOfMemoryError as error:
                if part.stop == start + 1:
                    raise FieldgenError(
                        f"One field needs more memory than {self._device} has free. Free some, or use a "
                        "smaller grid or --device cpu."
                    ) from error
                self.size = (part.stop - start) // 2
        return results

    def _measure(self, work: Callable[[slice], T], part: slice) -> T:
        cuda, device = torch.cuda, self._device
        cuda.reset_peak_memory_stats(device)
        before, result = cuda.memory_allocated(device), work(part)
        needed = max(1, cuda.max_memory_allocated(device) - before)
        free = cuda.mem_get_info(device)[0] + cuda.memory_reserved(device) - cuda.memory_allocated(device)
        self.size, self._measured = max(1, min(self.size, int(_SHARE_OF_FREE_MEMORY * free / needed))), True
        return result


@contextmanager
def side_by_side(
    device: torch.device, pieces: int, values: int = 0
) -> Iterator[tuple[ThreadPoolExecutor, int] | None]:
    """Threads that divide a CPU's cores between them, and their number, or None if one thread is best.

    torch's own threads meet after every operation, so all of them stall whenever one has to wait for a core.
    That matters little for fields of many `values`, of which several at once would fill the memory.
    """
    cores = torch.get_num_threads()
    count = (
        min(cores, pieces, _MOST_THREADS)
        if device.type == "cpu" and values <= 4 * _CELLS_AT_ONCE["cpu"]
        else 1
    )
    if count < 2:
        yield None
        return

    def take_share() -> None:
        torch.get_num_threads()  # torch starts a thread's pool at its first use, with the default size.
        torch.set_num_threads(cores // count)

    try:
        with ThreadPoolExecutor(count, initializer=take_share) as pool:
            yield pool, count
    finally:
        torch.set_num_threads(cores)  # It is also the default for threads that start later.


def send(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy a tensor from the host, without waiting for the work that the device has yet to do."""
    return (values.pin_memory() if device.type == "cuda" else values).to(device, non_blocking=True)


def mixed_precision(device: torch.device, on_cpu: bool = False) -> AbstractContextManager[Any]:
    """Run convolutions and matrix products in bfloat16 on a GPU that has it, or if `on_cpu` on such a CPU."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = on_cpu and torch.cpu._is_avx512_bf16_supported()
    # Threads must not share the cache of weights in bfloat16 while they record gradients.
    return torch.autocast(device.type, torch.bfloat16, enabled=native, cache_enabled=device.type == "cuda")

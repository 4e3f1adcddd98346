"""The processes that train together: one, or those that torchrun started."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from fieldgen.core.devices import use_device


@dataclass(frozen=True)
class Team:
    """This process's place among them. Only the leader writes."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def wait(self) -> None:
        """Return once every process has come here."""
        self.mean(0)

    def mean(self, *values: float) -> list[float]:
        """Average numbers over all processes. This goes through the CPU, so no GPU waits for it."""
        if self.size == 1:
            return list(values)
        totals = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(totals)
        return (totals / self.size).tolist()


@contextmanager
def join_team(device: torch.device) -> Iterator[Team]:
    """Connect to the other processes, if there are any."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Team()
        return
    use_device(device)
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield Team(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into a flag, so that training can stop between two steps."""
    requested = threading.Event()
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    handlers = {number: signal.signal(number, lambda *_: requested.set()) for number in numbers}
    try:
        yield requested
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)

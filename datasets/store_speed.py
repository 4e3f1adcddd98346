"""CPU time and memory of a family of many small tasks, beside xarray on the same groups.

Run `python datasets/store_speed.py [TASKS]`.
"""

import resource
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.datasets import open_family
from fieldgen.datasets.store.writer import write_family

_XARRAY_TASKS = 50


def measure(label: str, items: Sequence[Any], work: Callable[[Any], object]) -> None:
    """Print the CPU time of `work` for one item, and the most memory that the process has held so far."""
    start = time.process_time()
    for item in items:
        work(item)
    milliseconds = 1e3 * (time.process_time() - start) / len(items)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(f"{label:32}{milliseconds:9.2f} ms{peak:7.0f} MB", flush=True)


def main(count: int, folder: Path, side: int = 32) -> None:
    """Write `count` tasks of 16 fields, and read them back."""
    names, store = [f"task_{number}" for number in range(count)], folder / "family.zarr"
    coords = {"is_reference": ("sample", np.arange(16) >= 12), "y": np.arange(side), "x": np.arange(side)}
    values = np.random.default_rng(0).standard_normal((16, side, side), np.float32)
    fields = xr.DataArray(values, coords, ("sample", "y", "x"), "fields")

    def write_by_xarray(name: str) -> None:
        fields.to_zarr(folder / name, zarr_format=2, consolidated=False)

    def read_by_xarray(name: str) -> None:
        xr.load_dataset(store / name, engine="zarr", consolidated=False)

    with write_family(store, tasks=names, specification={}, periodic=True) as writer:
        measure("write a task", names, lambda name: writer.write(name, "train", fields, {"viscosity": 1}))
    measure(f"open {count} tasks", [store], open_family)
    tasks = open_family(store).tasks
    measure("read a pool, pool_values()", tasks, lambda task: task.pool_values())
    measure("read a pool, pool.values", tasks[:1000], lambda task: task.pool.values)
    measure("write a task, xarray", names[:_XARRAY_TASKS], write_by_xarray)
    measure("read a task, xarray", names[:_XARRAY_TASKS], read_by_xarray)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 1000, Path(scratch))

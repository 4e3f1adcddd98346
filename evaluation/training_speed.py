"""Measure training: steps per second, peak memory and the data loader's share of the time.

By default it trains at the paper's size on random fields in memory, on the best device present, and needs
no store. --stream writes temporary stores of the quick family's size and of ten times that, and streams them.
"""

import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import torch
import xarray as xr
from _results import publish, study_parser

from fieldgen.datasets import Task, open_family
from fieldgen.datasets.store.symmetries import SYMMETRIES
from fieldgen.datasets.store.writer import write_family
from fieldgen.models import Layout, choose_device, create_model
from fieldgen.training.episodes import Episodes, Examples
from fieldgen.training.learner import Learner
from fieldgen.training.loop import batches
from fieldgen.training.settings import TrainingSettings

NAMES = [f"task{number}" for number in range(10)]
WARM_UP = 2


def random_fields(count, side):
    values = np.random.default_rng(0).standard_normal((count, side, side), np.float32)
    coords = {"is_reference": ("sample", np.zeros(count, bool)), "block": ("sample", np.arange(count))}
    return xr.DataArray(values, coords, ("sample", "y", "x"))


def write_store(path, count, side):
    with write_family(path, tasks=NAMES, specification={}, periodic=True, symmetries=SYMMETRIES) as writer:
        for name in NAMES:
            writer.write(name, "train", random_fields(count, side), {})


def measure(options, side, count, store=None):
    device = choose_device()
    tasks = (
        open_family(store).tasks
        if store
        else [Task(name, "train", {}, random_fields(count, side)) for name in NAMES]
    )
    layout = Layout(channels=1, shape=(side, side), periodic=True, symmetries=SYMMETRIES, vorticity=True)
    settings = TrainingSettings(steps=options.steps, compile=options.compile, memory_gb=0 if store else 100)
    episodes, model = Episodes(tasks, layout, settings), create_model(options.model, layout)
    model.prepare(Examples(episodes.pools))
    learner, stream = Learner(model, settings, device), batches(episodes, 0, device)
    for steps in (WARM_UP, options.steps):
        started, waited = time.perf_counter(), 0.0
        for _ in range(steps):
            asked = time.perf_counter()
            batch = next(stream)
            waited += time.perf_counter() - asked
            loss = learner.learn(batch, settings.learning_rate)
        loss.item()  # Waits for the device.
        seconds = time.perf_counter() - started
    row = {
        "fields": f"{10 * count:,} of {side}×{side}, {'streamed' if store else 'in memory'}",
        "parameters": f"{sum(weight.numel() for weight in model.parameters()):,}",
        "steps a second": options.steps / seconds,
        "waiting for data (%)": 100 * waited / seconds,
        "peak memory (MB)": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3,
    }
    return row | (
        {"peak GPU memory (MB)": torch.cuda.max_memory_allocated() / 1e6} if device.type == "cuda" else {}
    )


def apart(function, *arguments):
    """Call a function in a new process, so that the peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = study_parser(__doc__)
    parser.add_argument("--model", default="whitened")
    parser.add_argument("--steps", type=int, default=100, help="steps to time")
    parser.add_argument("--compile", action="store_true", help="pass the backbone to torch.compile")
    parser.add_argument("--stream", action="store_true", help="measure streaming from Zarr")
    parser.add_argument("--smoke", action="store_true", help="a tiny size; saves nothing")
    options = parser.parse_args()
    rows = []
    if options.stream:
        for count in (16,) if options.smoke else (512, 5120):
            with tempfile.TemporaryDirectory() as folder:
                write_store(f"{folder}/family.zarr", count, 32)
                rows.append(apart(measure, options, 32, count, f"{folder}/family.zarr"))
    else:
        rows.append(measure(options, *((16, 16) if options.smoke else (128, 512))))
    publish(
        "Training from a store" if options.stream else "Training speed at the paper's size",
        "A step has 4 episodes of 8 queries and 4 to 64 context fields. The peak is the main process's.",
        pd.DataFrame(rows),
        name="training_stream" if options.stream else None,
        save=not options.smoke,
    )


if __name__ == "__main__":
    main()

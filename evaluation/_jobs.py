"""The jobs of the benchmark. Each prepares its input in the working folder, and gives what is to be timed.

That is the words of a command, which is timed from its start, or else a function of no arguments.
"""

import shlex
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from _results import ROOT

TASKS = 4
SPECTRAL = ("energy_spectrum", "melr", "texture_error")


class Job(NamedTuple):
    """`unit` says what grows tenfold. A job that has no size is run once."""

    prepare: Callable
    size: int = 0
    unit: str = ""


def fields(count, side=32, seed=0):
    """Smooth, skewed and periodic. No setting of fieldgen was chosen on them."""
    from scipy.ndimage import gaussian_filter

    noise = np.random.default_rng(seed).standard_normal((count, side, side), np.float32)
    smooth = gaussian_filter(noise, (0, 1.5, 2.5), mode="wrap")
    return np.exp(0.5 * smooth / smooth.std())


def record(name, count, side=32, seed=0, hidden=0.0):
    """Write daily fields of a region, in which a share of the values may be hidden."""
    import xarray as xr

    values = 280 + fields(count, side, seed)
    values[np.random.default_rng(seed).random(values.shape) < hidden] = np.nan
    places = np.linspace(0, 10, side)
    coords = {"time": xr.date_range("1980", periods=count), "latitude": 40 + places, "longitude": places}
    array = xr.DataArray(values, coords, tuple(coords), "t2m", {"units": "K"})
    if name.endswith(".zarr"):
        array.chunk(time=256).to_zarr(name, zarr_format=2)
    else:
        array.to_netcdf(name)
    return name


def task_files(count, side=32):
    Path("tasks").mkdir()
    for task in range(TASKS):
        np.save(f"tasks/{task}.npy", fields(count, side, task))
    return "tasks"


def family(count, side=32):
    from fieldgen.datasets import build_files

    return build_files(task_files(count, side), "family.zarr", periodic=True, test="0", progress=False)


def command(words):
    return [sys.executable, "-m", "fieldgen", *shlex.split(words)]


def sample(count=1, context=32, side=32, flags=""):
    return command(f"sample --context {record('context.nc', context, side)} -n {count} --out new.nc {flags}")


def sample_in_python(count, again=False):
    import fieldgen

    work = partial(fieldgen.load().sample, fields(32), periodic=True)
    if again:
        work(1)
    return partial(work, count)


def reconstruct(cases, flags=""):
    observed = record("observed.nc", cases, seed=1, hidden=0.8)
    return command(
        f"reconstruct --context {record('context.nc', 32)} --observed {observed} --out new.nc {flags}"
    )


def reconstruct_in_python(cases):
    import fieldgen

    observed = fields(cases, seed=1)
    observed[:, 8:24, 8:24] = np.nan
    return partial(fieldgen.load().reconstruct, observed, fields(32), periodic=True)


def score(count, side=32, suffix=".nc", flags=""):
    sets = [record(f"set{seed}{suffix}", count, side, seed) for seed in range(2)]
    record("context.nc", 32, side, 2)
    return command(f"score {' '.join(sets)} {flags}")


def metric(name, count):
    from fieldgen import evaluation

    sets = [fields(count, 128, seed) for seed in range(1 if name == "energy_spectrum" else 2)]
    work = partial(getattr(evaluation, name), **{"periodic": True} if name in SPECTRAL else {})
    work(*(one[:4] for one in sets))  # Some imports wait for the first call.
    return partial(work, *sets)


def xrft_spectrum(count):
    import xarray as xr
    import xrft

    array = xr.DataArray(fields(count, 128), dict.fromkeys("yx", np.arange(128.0)), ("sample", "y", "x"))

    def work(some):
        return xrft.isotropic_power_spectrum(some, dim=["y", "x"], nfactor=2).mean("sample").values

    work(array[:4])
    return partial(work, array)


def pot_w2(count):
    import ot

    sets = [fields(count, 128, seed).reshape(count, -1) for seed in range(2)]
    return lambda: ot.emd2([], [], ot.dist(*sets), numItermax=10**8)


def on_ensembles(score, cases):
    """A score of 16 members and their truth, after a first call that pays for its imports."""
    import xarray as xr

    members = fields(16 * cases, 64).reshape(cases, 16, 64, 64)
    ensemble = xr.DataArray(members, dims=("case", "member", "y", "x"))
    truth = xr.DataArray(fields(cases, 64, 1), dims=("case", "y", "x"))
    score(ensemble[:1], truth[:1])
    return partial(score, ensemble, truth)


def crps(cases, peer=False):
    if peer:
        from scores.probability import crps_for_ensemble

        return on_ensembles(partial(crps_for_ensemble, ensemble_member_dim="member", method="fair"), cases)
    from fieldgen.evaluation import crps

    return on_ensembles(crps, cases)


def ranks(cases, peer=False):
    if peer:
        from xskillscore import rank_histogram

        return on_ensembles(lambda members, truth: rank_histogram(truth, members), cases)
    from fieldgen.evaluation import rank_histogram

    return on_ensembles(rank_histogram, cases)


def read(count, peer=False):
    import xarray as xr

    from fieldgen.datasets import open_fields

    work = xr.load_dataarray if peer else lambda path: open_fields(path).values
    work(record("first.nc", 2))
    return partial(work, record("record.nc", count, 128))


def store(tasks, reads=False, peer=False):
    """Write or read many small tasks, by fieldgen's store or by the zarr library."""
    import xarray as xr
    import zarr

    from fieldgen.datasets import open_family
    from fieldgen.datasets.store.writer import write_family

    coords = {"is_reference": ("sample", np.arange(16) >= 12), "block": ("sample", np.arange(16))}
    names, task = [f"task{at}" for at in range(tasks)], xr.DataArray(fields(16), coords, ("sample", "y", "x"))
    arrays = {"fields": task.values, **{name: values for name, (_, values) in coords.items()}}

    def write():
        with write_family("family.zarr", tasks=names, specification={}, periodic=True) as writer:
            for name in names:
                writer.write(name, "train", task, {})

    def write_by_zarr():
        for name in names:
            group = zarr.open_group(f"family.zarr/{name}", mode="w", zarr_format=2)
            for key, values in arrays.items():
                group.create_array(key, data=values)

    def read_by_zarr():
        groups = (zarr.open_group(f"family.zarr/{name}", mode="r", use_consolidated=False) for name in names)
        return [group[key][:].shape for group in groups for key in arrays]

    if not reads:
        return write_by_zarr if peer else write
    write()
    return (
        read_by_zarr if peer else lambda: [len(one.pool_values()) for one in open_family("family.zarr").tasks]
    )


def train(steps=20, count=64, flags=""):
    return command(f"train {family(count)} --out run --steps {steps} {flags}")


def simulate(equation, pool):
    return command(f"build {equation} --pool {pool} --reference {pool} --out family.zarr")


JOBS = {
    "python -c 'import torch'": Job(lambda _: [sys.executable, "-c", "import torch"]),
    "fieldgen sample -n 1": Job(lambda _: sample()),
    "fieldgen sample": Job(sample, 50, "samples of 32×32"),
    "fieldgen sample, by grid": Job(lambda cells: sample(4, side=round(cells**0.5)), 4096, "cells"),
    "fieldgen sample, by record": Job(lambda days: sample(16, days), 1000, "days"),
    "fieldgen sample --steps 1": Job(partial(sample, flags="--steps 1"), 1000, "samples of 32×32"),
    "fieldgen sample --report": Job(lambda days: sample(32, days, flags="--report report"), 200, "days"),
    "fieldgen sample --length": Job(lambda n: sample(1, 365, flags=f"--length {n}"), 90, "steps"),
    "Generator.sample": Job(sample_in_python, 10, "samples of 32×32"),
    "Generator.sample, again": Job(partial(sample_in_python, again=True), 10, "samples of 32×32"),
    "fieldgen reconstruct": Job(reconstruct, 1, "cases, each with its own gaps"),
    "fieldgen reconstruct --method kriging": Job(partial(reconstruct, flags="--method kriging"), 10, "cases"),
    "Generator.reconstruct": Job(reconstruct_in_python, 1, "cases with one gap"),
    "fieldgen denoise": Job(
        lambda n: command(f"denoise {record('noisy.nc', n)} --out new.nc"), 100, "fields"
    ),
    "fieldgen score": Job(score, 64, "fields of 32×32"),
    "fieldgen score --report": Job(
        partial(score, flags="--context context.nc --report report"), 64, "fields"
    ),
    "fieldgen score, by grid": Job(lambda cells: score(32, round(cells**0.5)), 32768, "cells"),
    "fieldgen score, from Zarr": Job(
        partial(score, side=128, suffix=".zarr", flags="--scores melr jsd --resamples 0"),
        1000,
        "fields of 128×128",
    ),
    "fieldgen evaluate": Job(
        lambda n: command(f"evaluate shipped {family(640)} --samples {n} --out report"), 25, "samples"
    ),
    **{
        name: Job(partial(metric, name), 100, "fields of 128×128")
        for name in ("energy_spectrum", "melr", "jsd", "w2", "texture_error")
    },
    "energy_spectrum, by xrft": Job(xrft_spectrum, 100, "fields of 128×128"),
    "w2, by POT": Job(pot_w2, 100, "fields of 128×128"),
    "crps": Job(crps, 20, "cases of 16 members"),
    "crps, by scores": Job(partial(crps, peer=True), 20, "cases of 16 members"),
    "rank_histogram": Job(ranks, 20, "cases of 16 members"),
    "rank_histogram, by xskillscore": Job(partial(ranks, peer=True), 20, "cases of 16 members"),
    "fieldgen info": Job(lambda n: command(f"info {record('record.nc', n, 128)}"), 500, "fields of 128×128"),
    "open_fields": Job(read, 500, "fields of 128×128"),
    "open_fields, by xarray": Job(partial(read, peer=True), 500, "fields of 128×128"),
    "fieldgen build files": Job(
        lambda n: command(f"build files {task_files(n, 64)} --periodic --out family.zarr"),
        500,
        "fields a task",
    ),
    "fieldgen build navier_stokes": Job(partial(simulate, "navier_stokes"), 16, "fields in each pool"),
    "fieldgen build reaction_diffusion": Job(
        partial(simulate, "reaction_diffusion"), 8, "fields in each pool"
    ),
    "write_family": Job(store, 200, "tasks"),
    "write_family, by zarr": Job(partial(store, peer=True), 200, "tasks"),
    "Task.pool_values": Job(partial(store, reads=True), 200, "tasks"),
    "Task.pool_values, by zarr": Job(partial(store, reads=True, peer=True), 200, "tasks"),
    "fieldgen train": Job(train, 20, "steps"),
    "fieldgen train, streaming": Job(
        lambda n: train(count=n, flags="--set memory_gb=0"), 1000, "fields a task"
    ),
    "recipes/own_data.py --smoke": Job(
        lambda _: [sys.executable, str(ROOT / "recipes" / "own_data.py"), "--smoke", "--out", "out"]
    ),
}

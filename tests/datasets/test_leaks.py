"""No reference is correlated with a field of the pool, and a bare array wraps round as it does elsewhere."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter

from fieldgen.datasets import build_files, open_family
from fieldgen.fields import describe

pytestmark = pytest.mark.filterwarnings("ignore:There is only one", "ignore:The input does not say")


def run(count, correlation, seed=0, shape=(12, 20)):
    """Fields of variance 1, with this correlation from each to the next."""
    noise = np.random.default_rng(seed).standard_normal((count + 200, *shape))
    return lfilter([(1 - correlation**2) ** 0.5], [1, -correlation], noise, axis=0)[200:].astype(np.float32)


def build(paths, folder, **options):
    return open_family(build_files(paths, folder / "family.zarr", progress=False, **options))


def nearest(task, values):
    """The fewest steps between a field of the pool and a reference."""
    pool, reference = (
        np.flatnonzero(np.isin(values[:, 0, 0], part[:, 0, 0])) for part in (task.pool, task.reference)
    )
    assert (len(pool), len(reference)) == (len(task.pool), len(task.reference))
    return abs(pool[:, None] - reference).min()


@pytest.mark.parametrize(("count", "correlation"), [(24, 0.6), (64, 0.8), (120, 0.9), (600, 0.95)])
def test_an_undated_run_is_parted_by_its_decorrelation_time(tmp_path, count, correlation):
    np.save(tmp_path / "run.npy", values := run(count, correlation))
    (task,) = build(tmp_path / "run.npy", tmp_path).tasks
    assert correlation ** nearest(task, values) < 0.33
    assert len(task.fields) > 0.6 * count


def test_independent_fields_are_all_kept(tmp_path):
    np.save(tmp_path / "draws.npy", run(40, 0))
    (task,) = build(tmp_path / "draws.npy", tmp_path).tasks
    assert (len(task.pool), len(task.reference)) == (20, 20)


@pytest.mark.parametrize("files", [4, 32])
def test_files_that_continue_one_run_are_parted_as_one(tmp_path, files):
    (tmp_path / "run").mkdir()
    for number, part in enumerate(np.split(values := run(32, 0.7), files)):
        np.save(tmp_path / "run" / f"{number}.npy", part)
    (task,) = build(tmp_path / "run", tmp_path, task_by="folder").tasks
    assert 0.7 ** nearest(task, values) < 0.35


@pytest.mark.parametrize(("correlation", "days"), [(0.97, (16, 33)), (0.7, (3, 3))], ids=["sea", "air"])
def test_a_slow_variable_gets_a_wider_gap(tmp_path, correlation, days):
    values = run(730, correlation) + 10 * np.sin(np.arange(730, dtype="f4") / 58)[:, None, None]
    time = pd.date_range("2001", periods=730)
    xr.DataArray(values, {"time": time}, ("time", "y", "x"), "w").to_netcdf(tmp_path / "w.nc")
    assert days[0] <= nearest(build(tmp_path / "w.nc", tmp_path).tasks[0], values) <= days[1]


def test_a_bare_array_wraps_round_as_it_does_in_every_other_command(tmp_path):
    smooth = gaussian_filter(run(16, 0, shape=(32, 48)), (0, 2, 2), mode="wrap")
    arrays = {"cut": smooth[:, :20, :30], "whole": smooth}
    for name, values in arrays.items():
        np.save(tmp_path / name, values)
    with pytest.warns(UserWarning, match="taken as periodic"):
        family = build(tmp_path / "*.npy", tmp_path)
    assert [task.periodic for task in family.tasks] == [False, True]
    assert [describe(values)[1].grid.periodic for values in arrays.values()] == [False, True]
    assert not build(tmp_path / "whole.npy", tmp_path, periodic=False, overwrite=True).periodic

"""Families whose fields are evenly spaced snapshots of trajectories."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from fieldgen import FieldgenError
from fieldgen.datasets import Episodes, build_era5, build_files, build_simulated, open_family, open_fields
from fieldgen.solvers import equations

FRONT = {"time": 20, "grid": 32, "length": 20, "splits": {"test": {"damping": 0, "pool": 8, "reference": 4}}}


def test_an_equation_carries_each_snapshot_to_the_next(tmp_path):
    with pytest.warns(UserWarning, match="Raise grid"):
        path = build_simulated(
            "kuramoto_sivashinsky", tmp_path / "a.zarr", spec=FRONT, interval=0.5, snapshots=4, progress=False
        )
    family = open_family(path)
    (task,) = family.tasks
    assert family.attrs["snapshots"] == 4
    assert task.fields.time.values.tolist() == [20, 20.5, 21, 21.5] * 3
    assert (set(task.pool.trajectory.values), set(task.reference.trajectory.values)) == ({0, 1}, {2})
    fields = open_fields(path / task.name).values
    stepped = equations.kuramoto_sivashinsky(0, length=20, longest_step=0.25, cfl=2).solve(fields[4:7], 0.5)
    assert_allclose(stepped, fields[5:8], atol=1e-3)


def test_snapshots_of_an_equation_need_an_interval(tmp_path):
    with pytest.raises(FieldgenError, match="--interval"):
        build_simulated("kuramoto_sivashinsky", tmp_path / "a.zarr", snapshots=4)


@pytest.mark.parametrize("build", [build_files, build_era5])
def test_a_record_is_cut_into_trajectories_with_a_gap_after_each(build, weather, save, tmp_path):
    days = weather(72, step="D").astype(np.float32)
    path = build(paths=save(days), out=tmp_path / "a.zarr", tile=2, snapshots=10, progress=False)
    family = open_family(path)
    fields = family["r0c0"].fields
    assert family.attrs["snapshots"] == 10
    assert_array_equal(fields.time, days.time.values.reshape(6, 12)[:, :10].ravel())
    assert_array_equal(fields.trajectory, np.repeat(range(6), 10))
    assert_array_equal(fields.is_reference, np.repeat([True, False] * 3, 10))


@pytest.mark.parametrize(("count", "queries"), [(50, 4), (50, 15), (22, 4)])
def test_no_query_has_its_neighbour_in_time_among_its_context(count, queries, save, tmp_path):
    """A field's value is its day. The shortest record leaves one trajectory to train on."""
    time = xr.date_range("2020", periods=count)
    days = xr.DataArray(np.arange(count, dtype="f4"), {"time": time}, name="day").expand_dims(y=8, x=8)
    with pytest.warns(UserWarning, match="only one task"):
        path = build_files(save(days), tmp_path / "a.zarr", snapshots=10, periodic=False, progress=False)
    episodes = Episodes(open_family(path), queries=queries, context_sizes=[4])
    for episode in (episodes[index] for index in range(20)):
        context, queries = episode.context[:, :, 0, 0, 0], episode.queries[:, :, 0, 0, 0]
        assert abs(context[:, None] - queries[:, :, None]).min() > 2

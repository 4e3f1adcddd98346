import pickle

import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal

from fieldgen import FieldgenError
from fieldgen.datasets import open_fields

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
VERSIONS = pytest.mark.parametrize("version", [2, 3])


@VERSIONS
def test_groups_under_a_root_with_fields(tmp_path, flow, version):
    path, dims = tmp_path / "a.zarr", ("time", "y", "x")
    xr.Dataset({"u": (dims, flow[0])}, {"time": [5, 6, 7]}).to_zarr(path, zarr_format=version)
    for group, name, values in [("sea", "salt", flow[1]), ("sea/deep", "u", flow[2])]:
        xr.Dataset({name: (dims, values)}).to_zarr(path, group=group, mode="a", zarr_format=version)
    assert_array_equal(open_fields(path, "u"), flow[0])
    assert_array_equal(open_fields(path, "sea/deep/u"), flow[2])
    salt = open_fields(path, "salt")
    assert_array_equal(salt, flow[1])
    assert_array_equal(salt.time, [5, 6, 7])


@VERSIONS
def test_arrays_that_the_zarr_library_saved(tmp_path, flow, version):
    zarr.save_array(tmp_path / "one.zarr", flow[0], zarr_format=version)
    assert_array_equal(pickle.loads(pickle.dumps(open_fields(tmp_path / "one.zarr"))), flow[0])
    zarr.save_group(tmp_path / "two.zarr", omega=flow.swapaxes(2, 3), t=np.arange(3.0), zarr_format=version)
    with pytest.raises(FieldgenError, match="--axes"):
        open_fields(tmp_path / "two.zarr")
    fields = open_fields(tmp_path / "two.zarr", axes="trajectory,time,x,y")
    assert_array_equal(fields, flow.reshape(12, 5, 7))
    assert_array_equal(fields.time, [0, 1, 2] * 4)


def test_a_lone_array_is_not_unpickled(tmp_path, flow):
    zarr.create_array(tmp_path / "a.zarr", data=flow[0], zarr_format=2, compressors=numcodecs.Pickle())
    with pytest.raises(FieldgenError, match="pickle codec"):
        open_fields(tmp_path / "a.zarr")

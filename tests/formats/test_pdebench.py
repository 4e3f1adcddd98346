"""PDEBench's layouts, written from one asymmetric flow, must all give it back."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fieldgen import FieldgenError
from fieldgen.datasets import open_fields

GAS = ("density", "pressure", "Vx", "Vy")


def assert_flow(fields, flow):
    assert fields.dims == ("sample", "y", "x")
    assert_array_equal(fields, flow.reshape(-1, *flow.shape[-2:]))


def test_compressible(hdf5, flow, cli):
    stored = flow.swapaxes(-1, -2)
    datasets = {name: stored + 0.5 * at for at, name in enumerate(["density", "pressure", "Vx", "Vy"])}
    datasets |= {"x-coordinate": np.arange(7) / 7, "y-coordinate": np.arange(5), "t-coordinate": [0, 2, 4, 6]}
    path = hdf5("2D_CFD_Rand_M0.1_Eta1e-08_Zeta0.01_periodic_512_Train.hdf5", datasets)
    fields = open_fields(path, "Vx")
    assert_flow(fields, flow + 1)
    assert_array_equal(fields.time, [0, 2, 4] * 4)
    assert_array_equal(fields.trajectory, np.repeat(range(4), 3))
    assert_allclose(fields.x, np.arange(7) / 7)
    assert fields.attrs["periodic"]
    printed = cli("info", path)[1]
    for fact in ("PDEBench", "trajectory 4, time 3, x 7, y 5", "sample 12, y 5, x 7", "viscosity 1e-08"):
        assert fact in printed


def test_incompressible(hdf5, flow):
    vector = np.stack([flow, -flow], -1).swapaxes(2, 3)
    datasets = {"velocity": vector, "particles": vector[..., :1] + 1, "force": vector[:, 1]}
    path = hdf5("ns_incom.h5", datasets | {"t": np.tile([0, 1, 2], (4, 1))}, config="a: 1")
    assert_flow(open_fields(path, "velocity_y"), -flow)
    fields = open_fields(path, ["force_y", "velocity", "particles"])
    assert list(fields.channel) == ["force_y", "velocity_x", "velocity_y", "particles"]
    assert_flow(fields[:, 0], -flow[:, [1, 1, 1]])
    assert_flow(fields[:, 3], flow + 1)
    assert not fields.attrs["periodic"]


@pytest.mark.parametrize("channels", [1, 2])
def test_groups(hdf5, flow, channels):
    datasets = {}
    for index, run in enumerate(flow if channels == 2 else flow.swapaxes(-1, -2)):
        grid = {"data": np.stack([run, -run][:channels], -1), "grid/x": range(7), "grid/y": range(5)}
        datasets |= {f"{index:04}/{key}": values for key, values in (grid | {"grid/t": [0, 1, 5]}).items()}
    fields = open_fields(hdf5("2D_diff-react_NA_NA.h5", datasets))
    assert_flow(fields if channels == 1 else -fields[:, 1], flow)
    assert_array_equal(fields.time, [0, 1, 5] * 4)


def test_darcy(hdf5, flow):
    stored = flow.swapaxes(-1, -2)
    path = hdf5("2D_DarcyFlow_beta1.0_Train.hdf5", {"tensor": stored[:, :1], "nu": stored[:, 1]})
    assert_flow(open_fields(path, "tensor"), flow[:, 0])
    assert_flow(open_fields(path, ["tensor", "nu"])[:, 1], flow[:, 1])


def test_in_three_dimensions(hdf5, flow):
    stored = np.stack([flow, -flow], -1).swapaxes(2, 3)
    path = hdf5("3D_CFD.hdf5", dict.fromkeys(("density", "pressure", "Vx", "Vy", "Vz"), stored))
    with pytest.raises(FieldgenError, match="--level from: 0, 1"):
        open_fields(path, "Vz")
    np.testing.assert_array_equal(open_fields(path, "Vz", level=1), -flow.reshape(12, 5, 7))


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        ("KH_M01_dk10_Re1e3", ["mach 0.1", "wavenumber 10", "reynolds 1000"]),
        ("2D_CFD_Rand_M05_Eta0.01_Zeta1.e-8_periodic_16_Train", ["mach 0.5", "bulk_viscosity 1e-08"]),
        ("KH_M025", ["mach 0.25"]),
        ("KH_M10_dk1", ["mach 10"]),
    ],
)
def test_numbers_in_the_name(hdf5, flow, cli, name, facts):
    printed = " ".join(cli("info", hdf5(f"{name}.hdf5", dict.fromkeys(GAS, flow)))[1].split())
    assert [fact for fact in facts if fact not in printed] == []


@pytest.mark.parametrize(("name", "periodic"), [("OTVortex", 1), ("KH_M01_dk1_Re1e3", 0), ("2D_shock", 0)])
@pytest.mark.parametrize("depth", [(), (1,), (2,)])
def test_a_test_case_is_one_run(hdf5, flow, name, periodic, depth):
    run = flow[0, :, :, :5]  # On a square grid, only the layout tells x from y.
    stored = np.multiply.outer(run.swapaxes(1, 2), np.ones(depth))
    axes = {"x-coordinate": range(5), "y-coordinate": range(5), "t-coordinate": [0, 2, 4, 6]}
    datasets = dict.fromkeys([*GAS, "Vz"], stored) | axes | {"z-coordinate": range(sum(depth) or 1)}
    fields = open_fields(hdf5(f"{name}.hdf5", datasets), "Vx", level=1 if depth == (2,) else None)
    assert_flow(fields, run)
    assert_array_equal(fields.time, [0, 2, 4])
    assert fields.attrs["periodic"] == periodic


def test_runs_in_one_dimension_are_no_fields_unless_asked(hdf5, flow):
    path = hdf5("1D_Burgers.hdf5", {"tensor": flow[0], "x-coordinate": range(7), "t-coordinate": range(6)})
    with pytest.raises(FieldgenError, match="1-D"):
        open_fields(path)
    assert_flow(open_fields(path, axes="sample,y,x"), flow[0])

"""Build, train, sample and evaluate, as a user would."""

import re
import shlex
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

from fieldgen.datasets import open_family, open_fields

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def coast():
    """Temperature, and rain that is dry more often in the west, with the south-west corner at sea."""
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(2, 240, 8, 24)), (0, 0, 1.5, 1.5))
    warmth, wet = noise / noise.std()
    coords = {
        "valid_time": pd.date_range("2020-01-01", periods=240, freq="6h"),
        "latitude": 50 - 0.25 * np.arange(8),
        "longitude": -2 + 0.25 * np.arange(24),
    }
    rain = 1e-3 * np.maximum(wet + np.linspace(-0.5, 0.5, 24), 0) ** 2
    variables = {
        "t2m": (tuple(coords), 280 + 3 * warmth, {"units": "K"}),
        "tp": (tuple(coords), rain, {"units": "m"}),
    }
    data = xr.Dataset(variables, coords).astype(np.float32)
    return data.where((data.latitude > 48.75) | (data.longitude > -1.25))


@pytest.fixture
def ensemble(cli, tmp_path):
    """Run the commands up to an ensemble for the test region. Return its context and the samples' path."""

    def run(path, region, *flags, count=64):
        family, out = tmp_path / "family.zarr", tmp_path / "samples.nc"
        for command in (
            ("build", "era5", path, *flags, "--test", region, "--out", family),
            ("train", family, "--steps", 4, "--out", tmp_path / "run"),
            (
                "sample",
                tmp_path / "run",
                "--context",
                family / region,
                "-n",
                count,
                "--steps",
                4,
                "--out",
                out,
            ),
        ):
            status, _, errors = cli(*command)
            assert status == 0, errors
        return open_family(family)[region].pool.load(), out

    return run


@pytest.fixture
def scores(cli, tmp_path):
    def run():
        flags = ("--samples", 16, "--steps", 2, "--out", tmp_path / "report")
        status, _, errors = cli("evaluate", tmp_path / "run", tmp_path / "family.zarr", *flags)
        assert status == 0, errors
        return pd.read_csv(tmp_path / "report/scores.csv").query("score in ('melr', 'jsd', 'w2')")

    return run


def assert_like_rain(samples, context):
    assert np.nanmin(samples) >= 0
    dry = [np.mean(values[np.isfinite(values)] == 0) for values in (samples.values, context.values)]
    assert 0.2 < dry[1] < 0.8
    assert dry[0] == pytest.approx(dry[1], abs=0.05)


def assert_same_mask(samples, context):
    assert np.isnan(context[0]).any()
    assert_array_equal(np.isnan(samples), np.broadcast_to(np.isnan(context[0]), samples.shape))


def test_masked_channels_with_rain(ensemble, scores, save, coast):
    context, out = ensemble(save(coast), "r0c0", "--variable", "t2m", "--variable", "tp", "--tile", 8)
    with netCDF4.Dataset(out) as file:
        assert (file.Conventions[:2], "Copernicus" in file.attribution) == ("CF", True)
        assert "Synthetic" in file.comment
        assert (file["t2m"].units, file["tp"].units) == ("K", "m")
        assert (file["y"].units, file["x"].standard_name) == ("degrees_north", "longitude")
    samples = open_fields(out).load()
    assert list(samples.channel.values) == ["t2m", "tp"]
    assert_array_equal(samples.y, context.y)
    assert_array_equal(samples.x, context.x)
    assert_same_mask(samples, context)
    assert_allclose(samples[:, 0].mean(), 280, atol=1)
    assert_like_rain(samples[:, 1], context[:, 1])
    table = scores()
    assert set(table.channel) == {"t2m", "tp"}
    assert np.isfinite(table.value).all()


def test_the_guide_to_a_seasonal_ensemble(cli, stores, tmp_path, monkeypatch):
    time = pd.date_range("2018-01-01", "2019-12-31 18:00", freq="6h")
    coords = {"time": time, "latitude": np.arange(33, 67, 1.5), "longitude": np.arange(-15, 180, 1.5)}
    noise = np.random.default_rng(0).standard_normal([len(axis) for axis in coords.values()], np.float32)
    cycle = 280 - 10 * np.cos(2 * np.pi * (time.day_of_year.values - 15) / 365)
    values = noise + cycle.astype(np.float32)[:, None, None]
    name = "weatherbench2/datasets/era5/1959-2023_01_10-6h-240x121_equiangular_with_poles_conservative.zarr"
    store = xr.DataArray(values, coords, tuple(coords), "2m_temperature", {"units": "K"})
    store.chunk(time=500).to_zarr(tmp_path / name, zarr_format=2)
    stores.folder = tmp_path
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[3] / "docs/files.md").read_text().partition("## ERA5")[2]
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)[:2]).replace("\\\n", " ")
    # The tests above cover the reports.
    script = script.replace("--minutes 10", "--steps 2").replace("--report report", "-n 256")
    script = script.replace("-n 256", "-n 16 --steps 2")
    for line in script.splitlines():
        status, _, errors = cli(*shlex.split(line)[1:])
        assert status == 0, errors
    for file, expected in {"winter.nc": ((16, 23, 31), 66, 30), "tile.nc": ((16, 16, 16), 60, 22.5)}.items():
        winter = open_fields(file)
        assert (winter.shape, winter.y[-1], winter.x[-1]) == expected
        assert_allclose(winter.mean(), cycle[time.month.isin([12, 1, 2])].mean(), atol=1)


def test_a_mask_that_moves_is_mended_as_the_manual_says(ensemble, save, coast):
    data = coast[["t2m"]].rename(valid_time="time")
    data["t2m"][5] = data["t2m"][30:90, 0, :4] = np.nan
    page = (Path(__file__).parents[3] / "docs/files.md").read_text()
    first, second = re.findall(r"`(data[ .][^`]*)`", page)
    exec(f"{first}; data = {second}", names := {"data": data})
    context, out = ensemble(save(names["data"]), "r0c0", "--tile", 8, count=4)
    assert_same_mask(open_fields(out), context)


def test_iberia_stays_masked(ensemble, scores, real_data, tmp_path):
    (tmp_path / "spec.toml").write_text("block_days = 0.25\ngap_days = 0\n")
    flags = ("--variable", "t2m", "--box", 44, -9.5, 42, -4.5, "--tile", 16, "--spec", tmp_path / "spec.toml")
    context, out = ensemble(real_data("era5/oldcds_era5land_iberia.nc"), "r0c0", *flags, count=8)
    samples = open_fields(out).load()
    assert_same_mask(samples, context)
    assert (samples.name, samples.attrs["units"]) == ("t2m", "K")
    assert context.min() - 15 < samples.min() < samples.max() < context.max() + 15
    assert np.isfinite(scores().value).all()


def test_telangana_rain(ensemble, real_data):
    path = real_data("era5/telangana_tp_hourly_2023jja.nc")
    context, out = ensemble(path, "r1c1", "--tile", 10, "--step-hours", 3, count=256)
    assert_like_rain(open_fields(out).load(), context)

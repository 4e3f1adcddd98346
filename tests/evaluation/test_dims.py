"""Axes by name: what is pooled, what is kept apart, and fields of one or three dimensions."""

import tracemalloc

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter

from fieldgen import FieldgenError
from fieldgen import evaluation as ev

PAIRED = [
    name
    for name in ev.__all__
    if name.endswith(("_error", "w2", "_rate")) or name in ("melr", "jsd", "diversity")
]
OF_ONE_CHANNEL = sorted(
    {*PAIRED}
    - {"cross_correlation_error", "divergence_error", "ensemble_mean_error", "spread_over_error"}
    - {"autocorrelation_error", "spell_error", "total_spread_error", "block_maximum_error"}
)


@pytest.fixture
def forecast(smooth):
    """A forecast whose variance is 4, 1 and ¼ times the truth's at its three lead times, and that truth."""
    coords = {"time": pd.date_range("2021-03-01", periods=6), "lead_time": pd.to_timedelta([1, 2, 3], "D")}
    truth = xr.DataArray(
        smooth(6)[:, None].repeat(3, 1), coords, ("time", "lead_time", "y", "x"), attrs={"periodic": 1}
    )
    return truth * np.reshape([2, 1, 0.5], (3, 1, 1)), truth


def test_lead_times_are_kept_apart_unless_they_are_reduced(forecast):
    own, truth = forecast
    for reference in (truth.T, truth.isel(lead_time=0, drop=True), truth.isel(lead_time=[2, 0, 1])):
        scores = ev.melr(own, reference).sortby("lead_time")
        np.testing.assert_allclose(scores, np.log([4, 1, 4]), atol=1e-12)
        assert scores["lead_time"].equals(own["lead_time"])
    assert ev.melr(own, truth, reduce_dims="all") == pytest.approx(np.log(5.25 / 3))
    assert ev.melr(own, own.rename(lead_time="step"), preserve_dims="lead_time").max() == 0
    assert ev.melr(own, truth, reduce_dims=["time"]).equals(ev.melr(own, truth, preserve_dims="lead_time"))
    assert ev.melr(own[:, :1], truth[:, :1], preserve_dims="lead_time").shape == (1,)
    each = ev.melr(own, truth, preserve_dims="all")
    np.testing.assert_allclose(each.transpose("time", ...), np.log([[4, 1, 4]] * 6), atol=1e-12)
    bare = ev.melr(own.values, truth.values, axes="sample,lead,y,x", preserve_dims=["sample"])
    np.testing.assert_allclose(bare, [np.log(5.25 / 3)] * 6)


@pytest.mark.parametrize("name", OF_ONE_CHANNEL)
def test_every_score_keeps_the_axes_that_it_is_asked_to(forecast, name):
    own, truth = (each.copy(data=np.exp(each.values)) for each in forecast)
    score = getattr(ev, name)
    found = score(
        own.rename(lead_time="experiment").T, truth.rename(lead_time="experiment"), preserve_dims="experiment"
    )
    assert found.dims == ("experiment",)
    assert found[2] == pytest.approx(score(own[:, 2], truth[:, 2]))


def test_levels_that_are_reduced_are_averaged_so_that_their_errors_cannot_cancel(forecast):
    own, truth = (each.rename(lead_time="level").assign_coords(level=[200, 500, 850]) for each in forecast)
    assert ev.melr(own, truth, reduce_dims="all") == pytest.approx(np.log(4) * 2 / 3)
    both = ev.melr(
        xr.Dataset({"a": own, "b": truth}), xr.Dataset({"b": truth, "a": truth}), reduce_dims="all"
    )
    np.testing.assert_allclose(both.sel(channel=["a", "b"]), [np.log(4) * 2 / 3, 0])


def test_scores_between_channels_keep_lead_times_and_levels_apart(forecast):
    own, truth = forecast
    signs = xr.DataArray([1, -1, 1], dims="lead_time")
    found = ev.cross_correlation_error(
        xr.Dataset({"a": own, "b": signs * own}), xr.Dataset({"a": truth, "b": truth})
    )
    np.testing.assert_allclose(found, [0, 2, 0], atol=1e-12)
    own, truth = (xr.Dataset({"u": each, "v": each.roll(x=3)}).rename(lead_time="level") for each in forecast)
    np.testing.assert_allclose(ev.flux_error(own, truth, periodic=True), [7, 0, 7 / 8], atol=1e-9)


def test_a_comparison_and_the_command_have_rows_for_each_lead_time(forecast, cli, tmp_path):
    own, truth = forecast
    result = ev.compare(
        own, truth, truth[:4, 0].drop_vars("lead_time"), scores=["melr"], baselines=["copy"], resamples=2
    )
    np.testing.assert_allclose(
        result.scores["melr"].sel(generator="generated"), np.log([4, 1, 4]), atol=1e-12
    )
    assert len(result.by_channel()) == 3
    paths = tmp_path / "forecast.nc", tmp_path / "truth.nc"
    for each, path in zip(forecast, paths, strict=True):
        each.rename("t2m").to_netcdf(path)
    assert (
        cli("score", *paths, "--scores", "melr", "--resamples", 2, "--out", tmp_path / "scores.csv")[0] == 0
    )
    rows = pd.read_csv(tmp_path / "scores.csv").query("generator == 'generated'")
    np.testing.assert_allclose(rows["value"], np.log([4, 1, 4]), atol=1e-5)


def test_chosen_axes_of_dask_arrays_give_a_lazy_score(forecast):
    def refuse(*_, **__):
        pytest.fail("The fields were read.")

    with dask.config.set(scheduler=refuse):
        scores = ev.melr(*(each.chunk(time=2) for each in forecast), preserve_dims=["lead_time"])
    xr.testing.assert_allclose(scores.compute(), ev.melr(*forecast))


@pytest.mark.parametrize("channels", [1, 3])
def test_channels_may_come_last(smooth, channels):
    truth = smooth(4 * channels).reshape(4, channels, 12, 20)
    scores = ev.melr(np.moveaxis(2 * truth, 1, -1), np.moveaxis(truth, 1, -1))
    assert np.size(scores) == channels
    np.testing.assert_allclose(scores, np.log(4))


def test_a_bare_region_is_scored_as_one(smooth):
    truth = smooth(16, shape=(40, 60), scale=2.5)[:, :20, :30]
    blurred = gaussian_filter(truth, (0, 1, 1))
    assert (
        ev.melr(blurred, truth)
        == ev.melr(blurred, truth, periodic=False)
        > 3 * ev.melr(blurred, truth, periodic=True)
    )


@pytest.mark.parametrize(
    "dims", [("sample", "x"), ("batch", "x"), ("time", "lon"), ("sample", "z", "y", "x")]
)
def test_fields_of_one_and_three_dimensions(dims):
    shape = (5, 16) if len(dims) == 2 else (5, 16, 16, 32)
    phases = np.arange(5).reshape(5, *[1] * (len(dims) - 1))
    waves = np.cos(2 * np.pi * 3 * np.indices(shape)[1] / 16 + phases)
    named = xr.DataArray(waves, dims=dims)
    for spectrum in (ev.energy_spectrum(named.T, True), ev.energy_spectrum(waves, True, axes=dims)):
        np.testing.assert_allclose(spectrum, 0.5 * (spectrum["k"] == 3), atol=1e-14)
    assert ev.energy_spectrum(named, False).sum() == pytest.approx(0.5)
    assert ev.melr(2 * named, named) == pytest.approx(np.log(4))
    assert ev.w2(named[::-1] + 1, named) == pytest.approx(np.sqrt(waves[0].size))
    assert ev.jsd(named + 1, named) == pytest.approx(
        ev.jsd(waves.reshape(5, 2, -1) + 1, waves.reshape(5, 2, -1))
    )


def test_a_volume_may_be_scored_plane_by_plane_and_has_three_components():
    noise = xr.DataArray(
        np.random.default_rng(0).standard_normal((4, 8, 10, 12)), dims=("sample", "z", "y", "x")
    )
    assert ev.melr(2 * noise, noise, preserve_dims="z").dims == ("z",)
    kinetic = ev.energy_spectrum((noise, 2 * noise, 3 * noise), True, kinetic=True)
    assert kinetic.sum() == pytest.approx(7 * float((noise**2).mean()))


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda good: good.values[:, 0], {}, "batch of 1-D fields, or one 2-D field"),
        (lambda good: good.values[:, :, 0][:12], {}, "batch of 1-D fields, or one 2-D field"),
        (lambda good: np.stack([good.values[:12, :, :12]] * 2), {}, "could be z.*or count channels"),
        (lambda good: xr.DataArray(good.values[:, 0], dims=("batch", "place")), {}, "batch of 1-D fields"),
        (lambda good: good.rename(time="thing"), {}, "thing, which could count samples.*or be one of levels"),
        (lambda good: good.rename(time="step"), {}, "step, which could count samples"),
        (lambda good: good, {"preserve_dims": ["tiem"]}, "Did you mean 'time'"),
        (lambda good: good, {"preserve_dims": ["latitude"]}, "an axis of the grid"),
        (lambda good: good, {"preserve_dims": [], "reduce_dims": []}, "Give one"),
        (lambda good: good.values, {"axes": "sample,x"}, "Name each axis once"),
    ],
)
def test_an_axis_in_doubt_is_an_error(smooth, region, spoil, options, message):
    fields = spoil(region(smooth(24, scale=2)))
    with pytest.raises(FieldgenError, match=message):
        ev.melr(fields, fields, **options)


def test_a_keyword_of_another_score_is_not_ignored(smooth):
    with pytest.raises(TypeError, match="area_weighted"):
        ev.texture_error(smooth(4), smooth(4), area_weighted=True)


def test_lines_on_the_earth_keep_their_levels_apart(smooth):
    lines = xr.DataArray(
        smooth(6)[:, :2], {"level": [850, 500], "lon": 18 * np.arange(20)}, ("time", "level", "lon")
    )
    np.testing.assert_allclose(ev.melr(lines * [[2], [1]], lines), [np.log(4), 0], atol=1e-12)


def test_an_ensemble_in_chunks_of_time_is_never_whole_in_memory():
    values = da.random.default_rng(0).random((256, 8, 128, 128), chunks=(8, -1, -1, -1), dtype=np.float32)
    fields = xr.DataArray(values, dims=("time", "member", "y", "x"))
    with dask.config.set(scheduler="synchronous"):
        tracemalloc.start()
        power = ev.energy_spectrum(fields, periodic=False).sum()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert power == pytest.approx(1 / 3, rel=1e-3)
    assert peak < fields.nbytes / 2


def test_a_score_of_images_refuses_lines():
    lines = xr.DataArray(np.ones((9, 16)), dims=("sample", "x"))
    with pytest.raises(FieldgenError, match="they are 1-D"):
        ev.texture_error(lines, lines)


def test_other_units_are_converted_to_those_of_the_reference(smooth, region):
    truth = region(280 + smooth(6))
    assert ev.w2(region(truth.values - 273.15, units="degC"), truth) < 1e-9
    rain = region(np.exp(smooth(6)), units="mm/day")
    assert ev.marginal_w2(region((rain.values + 1) / 86400, units="kg m-2 s-1"), rain) == pytest.approx(
        1, rel=1e-3
    )


def test_a_gap_between_two_bands_of_latitude_adds_no_area():
    latitudes = np.array([-62, -61, -60, 60, 61, 62])
    weights = ev.area_weights(xr.DataArray(np.ones((6, 2)), {"lat": latitudes, "lon": [0, 1]}))
    np.testing.assert_allclose(weights, np.cos(np.deg2rad(latitudes)) / np.cos(np.deg2rad(latitudes)).sum())

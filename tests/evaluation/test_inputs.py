import subprocess
import sys
from functools import partial

import dask.array as da
import numpy as np
import pytest
import xarray as xr

from fieldgen import FieldgenError, evaluation
from fieldgen.evaluation import (
    compare,
    copy_rate,
    diversity,
    energy_spectrum,
    flux_error,
    jsd,
    marginal_w2,
    melr,
    sliced_w2,
    w2,
)

SCORES = [melr, jsd, w2, sliced_w2, marginal_w2, partial(flux_error, periodic=True), copy_rate, diversity]


def test_importing_loads_neither_torch_nor_matplotlib():
    code = "import sys, fieldgen.evaluation; print({'torch', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("score", SCORES)
def test_dask_chunked_along_x_gives_the_numpy_result(smooth, score):
    first, second = np.concatenate([smooth(17), smooth(3, seed=1)]), smooth(20, seed=1)
    expected = score(first, second)
    assert type(expected) is float
    assert score(da.from_array(first, (7, 12, 6)), xr.DataArray(second).chunk(5)) == pytest.approx(expected)


@pytest.mark.parametrize("score", SCORES)
def test_channels_are_matched_by_label_and_scored_apart(smooth, score):
    first, second = (np.stack([smooth(5, seed), 9 * smooth(5, 2) + seed], axis=1) for seed in (0, 1))
    a, b = (xr.DataArray(v, {"level": [850, 500]}, ("member", "level", "y", "x")) for v in (first, second))
    scores = score(a.transpose("x", "level", "y", "member"), b.sel(level=[500, 850]))
    assert scores["level"].values.tolist() == [850, 500]
    np.testing.assert_allclose(scores, [score(first[:, at], second[:, at]) for at in (0, 1)], atol=1e-12)
    assert score(first[:, :1], second[:, 0]) == pytest.approx(scores[0].item())


def test_members_and_times_are_all_samples(smooth):
    folded = xr.DataArray(smooth(6).reshape(2, 3, 12, 20), dims=("member", "time", "y", "x"))
    assert w2(folded, smooth(6)) == 0


def test_grids_are_aligned_by_coordinate(smooth, region):
    rising = region(smooth(4))
    falling = rising[:, ::-1]
    wrapped = falling.assign_coords(longitude=rising["longitude"] % 360).transpose()
    for other in (falling, wrapped, wrapped.sortby("longitude")):
        assert w2(rising, other) == w2(other, rising) == 0
        np.testing.assert_allclose(energy_spectrum(other), energy_spectrum(rising))
    assert w2(falling.values, falling) == 0


def test_latitude_and_longitude_are_never_silently_periodic(smooth, region):
    fields = region(smooth(4))
    assert energy_spectrum(fields).attrs["transform"] == "DCT-II"
    curvilinear = xr.DataArray(smooth(4), {"lat": (("y", "x"), smooth(1)[0])}, ("time", "y", "x"))
    assert energy_spectrum(curvilinear).attrs["transform"] == "DCT-II"
    with pytest.raises(FieldgenError, match="does not wrap"):
        energy_spectrum(fields, periodic=True)


def test_uneven_spacing_has_no_spectrum(smooth, region):
    with pytest.raises(FieldgenError, match="evenly spaced"):
        energy_spectrum(region(smooth(2)).drop_isel(latitude=4))


@pytest.mark.parametrize("score", [melr, jsd, copy_rate, compare])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda good: good[:, :8], r"\(8, 20\).*one grid"),
        (lambda good: good[:0], "empty"),
        (lambda good: good * np.nan, "NaN"),
        (lambda good: good * np.inf, "infinite"),
        (lambda good: good.values[0, 0], r"shape \(20,\)"),
        (lambda good: good.assign_attrs(units="m s-1"), "cannot be converted"),
        (lambda good: good.assign_coords(latitude=good["latitude"] + 1), "does not match"),
        (lambda _: xr.Dataset({"t2m": ("time", [1.0])}), "no variable of numbers on a grid"),
        (lambda good: good * 1j, "real numbers"),
    ],
)
def test_bad_input_names_its_cause(smooth, region, score, spoil, message):
    good = region(smooth(3))
    with pytest.raises(FieldgenError, match=message):
        score(spoil(good), good)


def test_sets_too_large_to_hold_are_scored_and_resampled_in_pieces(smooth):
    tiles = da.from_array(smooth(64, shape=(128, 128)).astype(np.float32))
    many = da.concatenate([2 * tiles] * 33)
    repeated = xr.DataArray(
        many, {"block": ("sample", np.arange(len(many)) // (11 * 64))}, ("sample", "y", "x")
    )
    found = compare(repeated, tiles, periodic=True, scores="melr", resamples=2)
    assert found.scores["melr"][0] == pytest.approx(np.log(4))
    np.testing.assert_allclose(found.intervals["melr"][0], np.log(4), atol=0.1)


def test_a_zarr_store_scores_the_same_on_a_cluster(smooth, tmp_path):
    distributed = pytest.importorskip("distributed")

    def scores(fields):
        own, truth = 2 * fields[:4], fields[4:]
        lazy = melr(own, truth, preserve_dims="lead_time"), evaluation.crps(own, truth[0], preserve_dims="x")
        return np.concatenate([energy_spectrum(own[:, 0]), *lazy])

    fields = xr.DataArray(
        smooth(16).reshape(8, 2, 12, 20), dims=("member", "lead_time", "y", "x"), name="fields"
    )
    fields.chunk(member=3, x=8).to_zarr(tmp_path / "fields.zarr", consolidated=False)
    stored = xr.open_zarr(tmp_path / "fields.zarr", consolidated=False)["fields"]
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        np.testing.assert_allclose(scores(stored), scores(fields))
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_a_datasets_variables_are_channels_matched_by_name(smooth, region):
    heat, wind = region(smooth(6)), region(smooth(6, seed=1), units="m s-1")
    truth = xr.Dataset({"t2m": heat, "wind": wind, "height": heat[0], "crs": 0})
    own = xr.Dataset({"wind": (2 * wind).assign_attrs(wind.attrs).T, "t2m": heat})
    scores = evaluation.melr(own, truth)
    assert scores.sel(channel=["t2m", "wind"]).values == pytest.approx([0, np.log(4)])


def test_a_masked_arrays_fill_values_are_not_scored(smooth):
    gappy = np.where(np.arange(20) > 2, smooth(16), np.nan)
    masked = np.ma.masked_equal(np.nan_to_num(gappy, nan=1e20), 1e20)
    for given in (masked[:8], list(masked[:8])):
        assert marginal_w2(given, masked[8:]) == marginal_w2(gappy[:8], gappy[8:])
    first, second = (evaluation.crps(each[:12].reshape(4, 3, 12, 20), each[12:]) for each in (masked, gappy))
    assert first == second

import numpy as np
import pytest
import xarray as xr

from fieldgen import FieldgenError
from fieldgen.models import denoise


def waves(count, noise=0.5):
    """A wave at random phases, which is a circle among fields; and the same with noise."""
    random = np.random.default_rng(0)
    y, x = np.ogrid[:12, :18]
    clean = 280 + np.sin(x / 3 + y / 5 + random.uniform(0, 2 * np.pi, (count, 1, 1)))
    return clean, clean + noise * random.standard_normal(clean.shape)


def error(fields, clean):
    return float(np.sqrt(np.nanmean((fields - clean) ** 2)))


def test_finds_the_noise_and_cleans_larger_sets_better():
    errors = []
    for count in (10, 40, 250):
        clean, noisy = waves(count)
        result = denoise(noisy)
        assert result.noise[0] == pytest.approx(0.5, rel=0.15)
        errors.append(error(result.fields, clean))
    assert 0.45 > errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.15


@pytest.mark.parametrize(
    "options", [{"own_key": True}, {"attention": "dot-product"}, {"layers": 4}, {"bandwidth": 6}]
)
def test_each_variant_cleans(options):
    clean, noisy = waves(60)
    assert error(denoise(noisy, **options).fields, clean) < 0.3


def test_does_no_harm_where_there_is_no_manifold():
    random = np.random.default_rng(0)
    clean = random.standard_normal((30, 12, 18))
    noisy = clean + 0.1 * random.standard_normal(clean.shape)
    result = denoise(noisy, noise=0.1)
    assert result.layers == 0
    np.testing.assert_allclose(result.fields, noisy, atol=1e-5)


def test_channels_keep_their_units_and_masks_stay():
    clean, noisy = (np.stack([fields, 1e-4 * fields[:, ::-1]], 1) for fields in waves(60))
    noisy[:, :, :3, :5] = np.nan
    result = denoise(noisy)
    np.testing.assert_array_equal(np.isnan(result.fields), np.isnan(noisy))
    assert result.noise == pytest.approx((0.5, 0.5e-4), rel=0.1)
    masked = np.ma.masked_equal(np.nan_to_num(noisy, nan=1e20), 1e20)
    np.testing.assert_array_equal(denoise(masked).fields, result.fields)
    assert error(result.fields[:, 1], clean[:, 1]) < 0.25e-4


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda fields: fields[:2], {}, "from 3 to"),
        (lambda fields: np.where(fields == fields.max(), np.nan, fields), {}, "1 NaN or infinite"),
        (np.ones_like, {}, "--noise"),
        (np.copy, {"noise": [1, 2]}, "2 noise levels for 1"),
        (np.copy, {"noise": -1}, "noise"),
        (np.copy, {"step": 2}, "step is 2"),
    ],
)
def test_bad_input_is_refused(change, options, message):
    with pytest.raises(FieldgenError, match=message):
        denoise(change(waves(8)[1]), **options)


@pytest.mark.parametrize("suffix", [".nc", ".zarr", ".npy"])
def test_the_command_keeps_times_and_units(cli, tmp_path, suffix):
    clean, noisy = waves(40)
    times = np.datetime64("2020-01-01", "ns") + np.arange(40) * np.timedelta64(1, "D")
    coords = {"time": times, "lat": np.arange(12.0)[::-1], "lon": np.arange(18.0)}
    xr.DataArray(noisy, coords, name="t2m", attrs={"units": "K"}).to_netcdf(tmp_path / "noisy.nc")
    out = tmp_path / f"clean{suffix}"
    status, printed, _ = cli("denoise", tmp_path / "noisy.nc", "--out", out, "--noise", 0.5)
    assert status == 0
    assert "noise 0.5," in printed
    cleaned = np.load(out) if suffix == ".npy" else xr.load_dataset(out)["t2m"]
    assert error(np.asarray(cleaned), clean) < 0.3
    if suffix != ".npy":
        assert cleaned.attrs["units"] == "K"
        np.testing.assert_array_equal(cleaned["time"], times)
        np.testing.assert_array_equal(cleaned["lat"], coords["lat"])
    assert "--overwrite" in cli("denoise", tmp_path / "noisy.nc", "--out", out)[2]

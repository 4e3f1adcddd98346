import numpy as np
import pytest
import xarray as xr

from fieldgen import FieldgenError
from fieldgen.evaluation import energy_spectrum, melr


def wave(shape, cycles, axis=1):
    return np.cos(2 * np.pi * cycles * np.indices(shape)[axis] / shape[axis])


@pytest.mark.parametrize(
    ("field", "shell", "power"),
    [
        (wave((32, 32), 3), 3, 0.5),
        (np.tile([1, -1, 1, -1], (4, 1)), 2, 1.0),
        (np.tile([1, 0, -1, 0], (4, 1)), 1, 0.5),
        (wave((33, 33), 5), 5, 0.5),
        (wave((33, 33), 5).T, 5, 0.5),
        (wave((16, 32), 4), 2, 0.5),
        (wave((16, 32), 2, axis=0), 2, 0.5),
    ],
)
def test_a_wave_has_its_power_in_one_shell(field, shell, power):
    spectrum = energy_spectrum(field, periodic=True)
    np.testing.assert_allclose(spectrum, power * (spectrum["k"] == shell), atol=1e-14)


@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize("shape", [(16, 32), (15, 9), (8, 13)])
def test_shells_sum_to_the_mean_square_and_none_is_empty(shape, periodic):
    fields = 2 + np.random.default_rng(0).standard_normal((5, *shape))
    spectrum = energy_spectrum(fields, periodic)
    assert spectrum.sum() == pytest.approx(np.mean(fields**2))
    assert (spectrum > 0).all()


def test_a_ramp_on_a_region_has_no_false_tail():
    ramp = np.indices((64, 64))[1]
    slopes = [
        np.polyfit(np.log(np.arange(4, 16)), np.log(energy_spectrum(ramp, periodic)[4:16]), 1)[0]
        for periodic in (True, False)
    ]
    assert slopes[0] > -2.1
    assert slopes[1] < -3.5


def test_wavelengths_are_in_km_and_shrink_with_latitude(region):
    # At 60° a degree of longitude is half a degree of latitude, so 9 × 18 points are a square.
    field = np.cos(np.pi * 6 * (np.indices((1, 9, 18))[2] + 0.5) / 18)
    spectrum = energy_spectrum(region(field))
    assert spectrum[3] == pytest.approx(0.5)
    assert spectrum["wavelength"][3] == pytest.approx(6 * 0.25 * 111.195 / 2, rel=1e-4)


@pytest.mark.parametrize("weighted", [True, False])
def test_doubled_fields_score_ln_4(smooth, weighted):
    score = melr(2 * smooth(4), smooth(4), weighted=weighted, periodic=True)
    assert type(score) is float
    assert score == pytest.approx(np.log(4))


def test_melr_weights_and_shells():
    low, high, nyquist = (wave((16, 16), cycles) for cycles in (1, 5, 8))
    reference = (3 * low + high + nyquist).astype(np.float32)
    generated = 3 * low + np.e * high + 9 * nyquist + 7 + wave((16, 16), 3)
    assert melr(generated, reference) == pytest.approx(1, abs=1e-5)
    assert melr(generated, reference, weighted=True) == pytest.approx(0.2, abs=1e-5)
    assert melr(generated, reference, shells=(2, 7)) == pytest.approx(2, abs=1e-5)
    with pytest.raises(FieldgenError, match="shells 0 to 11"):
        melr(generated, reference, shells=(1, 40))
    with pytest.raises(FieldgenError, match="no power"):
        melr(generated, np.ones((16, 16)))


def test_nan_is_refused_unless_it_is_a_mask_to_fill(smooth):
    fields = smooth(6, scale=2)
    holed, masked = fields.copy(), fields.copy()
    holed[3, 2, 5] = masked[:, :2, :3] = np.nan
    for fill in (False, True):
        with pytest.raises(FieldgenError, match=r"hold NaN \(first: sample 3\)"):
            energy_spectrum(holed, fill=fill)
    with pytest.raises(FieldgenError, match="fill=True"):
        melr(fields, masked)
    assert melr(fields, masked, fill=True) == 0
    assert energy_spectrum(masked, fill=True).sum() == pytest.approx(np.mean(fields**2), rel=0.05)


def test_the_window_removes_a_plane_and_restores_the_power():
    y, x = np.indices((24, 40))
    noise = np.random.default_rng(0).standard_normal((200, 24, 40))
    assert energy_spectrum(3 * x - y + 7, False, transform="window").sum() < 1e-20
    assert energy_spectrum(noise + 3 * x - y, False, transform="window").sum() == pytest.approx(1, rel=0.02)


def test_a_global_grid_has_a_zonal_spectrum_weighted_by_area(region):
    values = np.zeros((3, 36))
    values[0] = wave((1, 36), 4)  # at 60° N, on a quarter of the area
    globe = xr.DataArray(values, {"lat": [60, 0, -60], "lon": 10 * np.arange(36)}, ("lat", "lon"))
    spectrum = energy_spectrum(globe)
    np.testing.assert_allclose(spectrum, 0.5 / 4 * (np.arange(19) == 4), atol=1e-14)
    assert spectrum["wavelength"][4] == pytest.approx(40030 / 4, rel=1e-4)
    assert melr(2 * globe, globe.roll(lon=7, roll_coords=True)) == pytest.approx(np.log(4))
    for transform, message in [
        ("zonal", "circle the Earth"),
        ("fft", "periodic grid"),
        ("dtc", "Choose from"),
    ]:
        with pytest.raises(FieldgenError, match=message):
            energy_spectrum(region(values[None]), transform=transform)


def test_kinetic_energy_is_the_same_from_vorticity_and_velocity():
    y, x = np.indices((16, 32)) * np.pi / 8
    velocity, vorticity = (np.sin(3 * y), 2 * np.sin(2 * x)), 4 * np.cos(2 * x) - 3 * np.cos(3 * y)
    for flow in (velocity, vorticity):
        spectrum = energy_spectrum(flow, kinetic=True)
        np.testing.assert_allclose(spectrum[:5], [0, 0, 1, 0.25, 0], atol=1e-14)
    stretched = xr.DataArray(vorticity, {"y": 10 * y[:, 0], "x": 10 * x[0]}, ("y", "x"))
    assert energy_spectrum(stretched, kinetic=True).sum() == pytest.approx(125)
    assert melr((2 * velocity[0], velocity[1]), velocity, kinetic=True) == pytest.approx(np.log(4) / 2)
    with pytest.raises(FieldgenError, match=r"tuple \(u, v\)"):
        energy_spectrum(vorticity, False, kinetic=True)


def test_anomalies_show_what_a_strong_mean_map_hides(smooth):
    climate, weather = 100 * smooth(1, seed=1), smooth(8) - smooth(8).mean(axis=0)
    assert energy_spectrum(climate + weather, anomalies=True).sum() == pytest.approx(np.mean(weather**2))
    assert melr(climate + 2 * weather, climate + weather) < 0.01
    assert melr(climate + 2 * weather, climate + weather, anomalies=True) == pytest.approx(np.log(4))


def test_a_shell_is_the_radially_averaged_spectrum_of_pysteps_times_its_modes(smooth):
    """By its definition of `rapsd`: |FFT|² over the number of pixels, averaged over each rounded radius."""
    field = smooth(1, shape=(32, 32))[0]
    radii = np.hypot(*np.indices(field.shape) - 16).round()
    power = abs(np.fft.fftshift(np.fft.fft2(field))) ** 2 / field.size
    rapsd = [power[radii == k].mean() for k in range(16)]
    modes = np.bincount(radii.astype(int).ravel())[:16]
    np.testing.assert_allclose(energy_spectrum(field, periodic=True)[:16], rapsd * modes / field.size)

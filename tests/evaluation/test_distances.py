import numpy as np
import pytest
import xarray as xr
from scipy.linalg import sqrtm
from scipy.spatial.distance import jensenshannon
from scipy.stats import gaussian_kde

from fieldgen import FieldgenError
from fieldgen.evaluation import (
    area_weights,
    compare,
    frechet_distance,
    jsd,
    marginal_w2,
    sliced_w2,
    tail_error,
    tail_quantiles,
    w2,
)
from fieldgen.evaluation.scores.densities import jensen_shannon


def test_jsd_matches_scipy(smooth):
    first, second = smooth(6), 1.5 * smooth(4, seed=1) + 0.2
    pooled = np.concatenate([first, second]).ravel()
    bandwidth = pooled.std(ddof=1) * pooled.size**-0.2
    grid = np.linspace(pooled.min() - 1, pooled.max() + 1, 600)
    densities = [gaussian_kde(s.ravel(), bandwidth / s.std(ddof=1))(grid) for s in (first, second)]
    assert jsd(first, second) == pytest.approx(jensenshannon(*densities) ** 2, abs=1e-5)
    assert jsd(first, second) == pytest.approx(jsd(second, first))


@pytest.mark.parametrize(
    ("a", "b", "expected"), [(0, 0, 0), (0, 1, np.log(2)), (3, 3, 0), (-2, 5, np.log(2))]
)
def test_jsd_of_constants(a, b, expected):
    assert jsd(np.full((40, 8, 9), a), np.full((30, 8, 9), b)) == pytest.approx(expected, abs=1e-6)


def test_dry_pixels_are_an_atom_and_no_rain_is_negative():
    random = np.random.default_rng(0)
    wet = random.exponential(size=(20, 8, 10))
    rain = np.concatenate([wet, np.zeros((180, 8, 10))])
    assert jsd(rain, wet) == pytest.approx(jensenshannon([0.9, 0.1], [0, 1]) ** 2)
    curves = compare(rain, rain, scores=["jsd"], resamples=0).curves
    assert curves["value"].min() >= 0
    assert np.trapezoid(curves["density"][0], curves["value"]) == pytest.approx(0.1, rel=0.02)


def test_underflowing_densities_stay_finite():
    assert jensen_shannon(np.array([0, 1.0]), np.array([5e-324, 1.0])) == pytest.approx(0, abs=1e-300)


@pytest.mark.parametrize("score", [jsd, w2, sliced_w2, marginal_w2, tail_error])
def test_masked_pixels_count_in_neither_set(smooth, score):
    first, second = smooth(5), smooth(5, seed=1)
    first[:, 0], second[:, 0] = 100, np.nan
    assert score(first, second) == pytest.approx(score(first[:, 1:], second[:, 1:]))


def test_w2_keeps_its_digits_on_float32_pressure():
    first, second = (1e5 + np.random.default_rng(0).standard_normal((2, 8, 32, 48))).astype(np.float32)
    assert w2(first, first[::-1]) == 0
    assert w2(first, second) == pytest.approx(np.sqrt(2 * 32 * 48), rel=0.04)


@pytest.mark.parametrize("repeats", [1, 3])
def test_w2_of_a_translation_is_its_length(smooth, repeats):
    fields = smooth(7)
    assert w2(np.repeat(fields[::-1], repeats, axis=0) + 0.5, fields) == pytest.approx(0.5 * np.sqrt(12 * 20))


def test_transport_that_stops_early_is_an_error(smooth, monkeypatch):
    import ot

    emd = ot.emd
    monkeypatch.setattr(ot, "emd", lambda *given, **options: emd(*given, **options | {"numItermax": 3}))
    with pytest.raises(FieldgenError, match="before it found the optimum"):
        w2(smooth(20), smooth(30, seed=1))


def test_too_many_fields_for_transport_are_refused():
    many = np.zeros((6000, 2, 2))
    with pytest.raises(FieldgenError, match=r"too many.*subset"):
        w2(many, many)


def test_single_precision_does_not_confuse_near_twins():
    random = np.random.default_rng(0)
    fields = np.repeat(random.standard_normal((2, 16, 24)), 20, axis=0) + 1e-5 * random.random((40, 16, 24))
    assert w2(fields.astype(np.float32), fields[::-1].astype(np.float32)) == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_w2_matches_pot_and_leaves_its_input_alone(smooth, dtype):
    import ot

    first, second = smooth(30).astype(dtype), smooth(20, seed=1).astype(dtype)
    distance = w2(first, second)
    costs = ot.dist(*(each.reshape(len(each), -1).astype(float) for each in (first, second)))
    assert distance == pytest.approx(np.sqrt(ot.emd2([], [], costs)), rel=1e-7)
    assert (first == smooth(30).astype(dtype)).all()


def test_sliced_and_marginal_w2_of_a_translation_and_a_stretch(smooth):
    fields = smooth(7)
    assert sliced_w2(np.repeat(fields, 2, axis=0) + 0.5, fields) == pytest.approx(0.5, rel=0.1)
    assert marginal_w2(np.repeat(fields, 2, axis=0) + 0.5, fields) == pytest.approx(0.5, rel=1e-3)
    assert marginal_w2(3 * fields, fields) == pytest.approx(2 * np.sqrt(np.mean(fields**2)), rel=1e-3)


def test_tails_match_numpy_and_dry_quantiles_are_exactly_zero(smooth):
    fields = smooth(100)
    rain = np.maximum(fields - 0.3, 0)
    for values in (fields, rain):
        found = tail_quantiles(values)
        np.testing.assert_allclose(
            found, np.quantile(values, found["quantile"], method="inverted_cdf"), atol=2e-3
        )
    assert tail_quantiles(rain, quantiles=[0.5]).item() == 0
    assert tail_error(fields + 2 * fields.std(), fields) == pytest.approx(2, rel=1e-2)
    with pytest.raises(FieldgenError, match="between 0 and 1"):
        tail_quantiles(fields, quantiles=[99])


def on_latitudes(values, latitudes):
    return xr.DataArray(values, {"lat": latitudes, "lon": np.arange(values.shape[1])}, ("lat", "lon"))


def test_area_weights_on_a_cropped_axis_and_at_the_poles():
    weights = area_weights(on_latitudes(np.ones((3, 4)), [42, 41, 40]))
    np.testing.assert_allclose(weights.sel(lat=[40, 41, 42]), [0.338, 0.333, 0.328], atol=5e-4)
    cap = (1 - np.sqrt(0.5)) / 2
    np.testing.assert_allclose(
        area_weights(on_latitudes(np.ones((3, 4)), [-90, 0, 90])), [cap, 1 - 2 * cap, cap]
    )


def test_weighted_scores_count_a_row_by_its_area():
    reference = on_latitudes(np.zeros((2, 4)), [0, 60])
    generated = reference + np.array([[0], [1]])  # on a third of the area
    assert w2(generated, reference, area_weighted=True) == pytest.approx(np.sqrt(8 / 3))
    assert marginal_w2(generated, reference, area_weighted=True) == pytest.approx(np.sqrt(1 / 3), rel=1e-6)
    assert jsd(generated, reference, area_weighted=True) == pytest.approx(jensenshannon([2, 1], [1, 0]) ** 2)
    with pytest.raises(FieldgenError, match="need latitude"):
        jsd(generated.values, reference.values, area_weighted=True)


def test_frechet_distance_at_low_and_full_rank():
    assert frechet_distance([(1, 0), (-1, 0)], [(0, 1), (0, -1)]) == pytest.approx(4)
    random = np.random.default_rng(0)
    first, second = (random.standard_normal((count, 5)) @ random.random((5, 5)) for count in (40, 60))
    a, b, gap = np.cov(first.T), np.cov(second.T), first.mean(0) - second.mean(0)
    assert frechet_distance(first, second) == pytest.approx(gap @ gap + np.trace(a + b - 2 * sqrtm(a @ b)))
    for bad, message in [(first[:1], "at least 2"), (first[:, :3], "one extractor"), (first * np.nan, "NaN")]:
        with pytest.raises(FieldgenError, match=message):
            frechet_distance(bad, second)


def test_sliced_w2_owes_nothing_to_the_seed_that_made_the_fields(smooth):
    reference = smooth(64, seed=9)
    same_seed, other_seed = (sliced_w2(smooth(64, seed), reference, seed=0) for seed in (0, 1))
    assert same_seed == pytest.approx(other_seed, rel=0.1)

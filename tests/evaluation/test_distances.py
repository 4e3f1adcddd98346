import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon
from scipy.stats import gaussian_kde

from fieldgen import FieldgenError
from fieldgen.evaluation import _transport, compare, jsd, w2
from fieldgen.evaluation._densities import jensen_shannon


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
    curves = compare(rain, rain).curves
    assert curves["value"].min() >= 0
    assert np.trapezoid(curves["density"][0], curves["value"]) == pytest.approx(0.1, rel=0.02)


def test_underflowing_densities_stay_finite():
    assert jensen_shannon(np.array([0, 1.0]), np.array([5e-324, 1.0])) == pytest.approx(0, abs=1e-300)


@pytest.mark.parametrize("score", [jsd, w2])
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
    monkeypatch.setattr(_transport, "_MOST_ITERATIONS", 3)
    with pytest.raises(FieldgenError, match="before it found the optimum"):
        w2(smooth(20), smooth(30, seed=1))


def test_too_many_fields_for_transport_are_refused():
    many = np.zeros((6000, 2, 2))
    with pytest.raises(FieldgenError, match=r"too many.*subset"):
        w2(many, many)

from functools import partial

import numpy as np
import pytest
import xarray as xr
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from fieldgen import evaluation as ev

IN_UNITS = [ev.w2, ev.sliced_w2, ev.marginal_w2]
WRAPPING = [partial(score, periodic=True) for score in (ev.melr, ev.flatness_error, ev.structure_error)]
SYMMETRIC = [ev.jsd, *IN_UNITS, *WRAPPING]
DISTANCES = [*SYMMETRIC, ev.tail_error, partial(ev.flux_error, periodic=True)]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=8, phases=[Phase.generate])


@st.composite
def pairs(draw):
    """Two skewed sets of different sizes, on one grid of any shape, scale and offset."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.tuples(st.integers(6, 13), st.integers(6, 13)))
    scale, offset = 10.0 ** draw(st.integers(-8, 8)), draw(st.floats(-100, 100))
    return [scale * (offset + random.gamma(2, size=(draw(st.integers(1, 5)), *shape))) for _ in range(2)]


@seeded
@given(pairs())
def test_parseval(pair):
    for transform in ("fft", "dct", "zonal"):
        total = ev.energy_spectrum(pair[0], True, transform=transform).sum().item()
        assert total == pytest.approx(np.mean(pair[0] ** 2), rel=1e-10, abs=0)


@seeded
@given(pairs())
def test_symmetry(pair):
    for score in SYMMETRIC:
        assert score(*pair) == pytest.approx(score(*pair[::-1]), rel=1e-6, abs=0)


@seeded
@given(pairs())
def test_a_set_is_at_zero_distance_from_itself(pair):
    for score in DISTANCES:
        unit = pair[0].std() if score in IN_UNITS else 1
        assert 0 <= score(pair[0], pair[0][::-1]) < 1e-8 * unit


@seeded
@given(pairs(), st.tuples(st.integers(-20, 20), st.integers(-20, 20)))
def test_shifts_change_nothing(pair, shift):
    shifted = [np.roll(fields, shift, (1, 2)) for fields in pair]
    for score in (each for each in DISTANCES if each is not ev.sliced_w2):
        second = shifted[1] if score is ev.w2 else pair[1]
        assert score(shifted[0], second) == pytest.approx(score(*pair), rel=1e-6, abs=0)


@seeded
@given(pairs(), st.permutations(["sample", "y", "x"]))
def test_axis_order_changes_nothing(pair, order):
    turned = xr.DataArray(pair[0], dims=("sample", "y", "x")).transpose(*order)
    for score in DISTANCES:
        assert score(turned, pair[1]) == pytest.approx(score(*pair), rel=1e-6, abs=0)

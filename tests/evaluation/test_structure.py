import numpy as np
import pytest

from fieldgen import FieldgenError
from fieldgen.evaluation import (
    copy_rate,
    diversity,
    energy_flux,
    enstrophy_flux,
    flatness,
    flux_error,
    novelty,
    structure_error,
    structure_function,
)


def triad(size=16):
    y, x = np.indices((size, size)) * 2 * np.pi / size
    return np.cos(x) + np.cos(2 * y) + np.cos(x + 2 * y)


@pytest.mark.parametrize("sign", [1, -1])
def test_flux_of_a_triad(sign):
    flux = enstrophy_flux(sign * triad())
    assert flux.sel(k=1) == pytest.approx(sign * 0.025)
    assert flux[-1] == pytest.approx(0, abs=1e-14)


def test_flux_on_a_rectangle_is_conserved_and_follows_reflections(smooth):
    fields = smooth(3, shape=(12, 21), scale=0.3)
    flux = enstrophy_flux(fields, periodic=True)
    assert abs(flux[-1]) < 1e-12 * abs(flux).max()
    np.testing.assert_allclose(enstrophy_flux(-fields.swapaxes(1, 2), periodic=True), flux, atol=1e-14)


def test_flux_error():
    assert flux_error(2 * triad(), triad()) == pytest.approx(7)
    assert flux_error(np.stack([triad(), -triad()]), triad()) == pytest.approx(1)
    with pytest.raises(FieldgenError, match="no enstrophy flux"):
        flux_error(triad(), np.ones((16, 16)), periodic=True)
    with pytest.raises(FieldgenError, match="periodic grid"):
        flux_error(triad(), triad(), periodic=False)


def test_a_stretched_gaussian_has_flatness_3(smooth):
    values = flatness(smooth(400, scale=2))
    assert values["separation"].values.tolist() == [1, 2, 4, 8]
    np.testing.assert_allclose(values, 3, atol=0.12)


def test_increments_wrap_only_on_a_periodic_grid_and_skip_nan():
    step = (np.indices((6, 10))[1] >= 4).astype(float)
    step[0] = np.nan
    step = step[None]
    assert flatness(step, separations=[1], periodic=True).item() == pytest.approx(10 / 2)
    assert flatness(step, separations=[1], periodic=False).item() == pytest.approx(9)
    with pytest.raises(FieldgenError, match="from 1 to 5"):
        flatness(step, separations=[6])


def test_disguised_copies_are_found_on_a_periodic_grid(smooth):
    context, fresh = smooth(6, shape=(16, 16)), smooth(6, seed=1, shape=(16, 16))
    disguised = -np.roll(context, (3, 7), (1, 2)).swapaxes(1, 2) + 0.05 * fresh
    assert copy_rate(np.concatenate([disguised, fresh, fresh]), context) == pytest.approx(1 / 3)
    assert copy_rate(disguised, context, periodic=False) == 0


def test_copies_on_a_masked_region_with_a_strong_mean_map(smooth, region):
    mean = 280 + 50 * smooth(1, seed=2)
    mean[0, :3, :4] = np.nan
    context, fresh = mean + smooth(6), mean + smooth(6, seed=1)
    assert copy_rate(region(np.concatenate([context, fresh])), region(context)) == 0.5


def test_a_copy_of_a_repeated_context_field_is_still_a_copy(smooth):
    assert copy_rate(smooth(3), np.repeat(smooth(3), 2, axis=0)) == 1


def test_the_pruned_search_agrees_with_trying_every_shift(smooth):
    context = smooth(5, shape=(6, 9), scale=2.5)
    samples = np.tile(context, (12, 1, 1)) + np.linspace(0, 0.6, 60)[:, None, None] * smooth(
        60, 1, (6, 9), 2.5
    )
    centred = context - context.mean()
    views = [
        sign * np.roll(centred[:, ::flip_y, ::flip_x], shift, (1, 2))
        for sign in (1, -1)
        for flip_y in (1, -1)
        for flip_x in (1, -1)
        for shift in np.ndindex(6, 9)
    ]
    gaps = [np.linalg.norm(sample - context.mean() - views, axis=(2, 3)).min(axis=0) for sample in samples]
    expected = [3 * nearest < second for nearest, second in np.sort(gaps)[:, :2]]
    assert 0.2 < np.mean(expected) < 0.8
    assert [copy_rate(sample, context) for sample in samples] == expected


def test_energy_flux_of_a_triad_is_conserved():
    flux = energy_flux(triad())
    # Modes with k² = 1, 4 and 5 conserve energy and enstrophy only if they lose energy as 1 : −4 : 3.
    np.testing.assert_allclose(flux[1:3], [0.025, 0.025 - 0.1])
    assert flux[-1] == pytest.approx(0, abs=1e-14)
    assert flux_error(2 * triad(), triad(), of="energy") == pytest.approx(7)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_structure_function_of_a_plane(order):
    y, x = np.indices((10, 14))
    values = structure_function(3 * x - y, order=order, periodic=False)
    np.testing.assert_allclose(values, (3**order + 1) / 2 * values["separation"] ** order)
    assert structure_error(6 * x - 2 * y, 3 * x - y, periodic=False) == pytest.approx(np.log(4))


def test_diversity_catches_a_stuck_generator_in_disguise(smooth):
    reference, random = smooth(40, seed=1), np.random.default_rng(0)
    stuck = np.tile(smooth(4), (10, 1, 1))
    disguised = np.stack(
        [np.roll(field[:: random.choice([1, -1])], random.integers(12, size=2), (0, 1)) for field in stuck]
    )
    for periodic in (True, False):
        assert diversity(smooth(90), reference, periodic=periodic) == pytest.approx(1, abs=0.05)
        assert diversity(stuck, reference, periodic=periodic) == 0
    assert diversity(disguised + 0.05 * smooth(40, seed=2), reference) < 0.1


def test_novelty_catches_the_blends_that_the_copy_rate_misses(smooth):
    context, reference = smooth(8), smooth(40, seed=1)
    blends = (context + np.roll(context, 1, axis=0)) / 2
    assert copy_rate(blends, context) == 0
    assert novelty(blends, reference, context=context) == 0
    assert novelty(smooth(40, seed=2), reference, context=context) == pytest.approx(1, abs=0.05)
    with pytest.raises(FieldgenError, match="no scale"):
        novelty(blends, reference, context=smooth(300, seed=3))


def test_a_twin_is_found_in_every_reflection_and_turn(smooth):
    fields, reference = smooth(3, shape=(10, 10)), smooth(6, seed=1, shape=(10, 10))
    for turns in range(4):
        for twins in (np.rot90(fields, turns, (1, 2)), np.rot90(fields[:, ::-1], turns, (1, 2))):
            assert diversity(np.concatenate([fields, twins]), reference) == 0

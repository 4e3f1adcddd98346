import numpy as np
import pytest

from fieldgen import FieldgenError, evaluation
from fieldgen.evaluation import compare, w2


def triads(count, seed):
    """Randomly shifted fields with one flux, under noise."""
    random = np.random.default_rng(seed)
    y, x = np.indices((16, 16))[:, None] * np.pi / 8 + random.uniform(0, 7, (2, count, 1, 1))
    return np.cos(x) + np.cos(2 * y) + np.cos(x + 2 * y) + 0.5 * random.standard_normal((count, 16, 16))


def test_baselines_are_flagged_by_the_scores_meant_for_them():
    generated, reference, floor = (triads(256, seed) for seed in range(3))
    scores = compare(generated, reference, triads(32, 3), floor=floor, vorticity=True, resamples=0).scores
    assert scores["generator"].values.tolist() == ["generated", "floor", "copy", "gaussian"]
    assert (scores["melr"] < 0.08).all()
    assert scores["copy_rate"].values.tolist() == [0, 0, 1, 0]
    np.testing.assert_allclose(scores["flux_error"], [0, 0, 0, 1], atol=0.2)
    for name in set(scores) - {"melr_weighted", "energy_flux_error", "novelty", "copy_rate"}:
        score = getattr(evaluation, name)
        assert scores[name][:2].values.tolist() == [score(s, reference) for s in (generated, floor)]


def test_without_a_floor_the_reference_is_halved(smooth):
    reference = smooth(8, seed=1)
    comparison = compare(smooth(8), reference, resamples=0)
    assert comparison.scores["w2"].sel(generator="floor") == w2(reference[:4], reference[4:])
    assert "4 reference fields against the other 4" in str(comparison)
    assert "copy_rate" not in comparison.scores


def test_the_regional_gaussian_keeps_the_mean_map_under_a_mask(smooth, region):
    mean = 280 + 20 * smooth(1, seed=9)
    generated, reference, context = (mean + smooth(128, seed) for seed in range(3))
    reference[:, :3, :5] = context[:, :3, :5] = np.nan
    generated[:, :3, :5] = 1e6
    comparison = compare(generated, region(reference), context, resamples=0)
    scores = comparison.scores
    assert (scores[["melr", "flatness_error"]].to_dataarray() < 0.05).all()
    assert scores["w2"].max() < 1.1 * scores["w2"].min()
    assert any("Masked pixels" in note for note in comparison.notes)
    with pytest.raises(FieldgenError, match="periodic grid"):
        compare(generated, region(reference), vorticity=True)


def test_a_score_that_cannot_be_had_is_nan_with_a_note(smooth):
    holed = smooth(8)
    holed[2, 3, 4] = np.nan
    comparison = compare(holed, smooth(8, seed=1), resamples=2)
    scores = comparison.scores.sel(generator="generated")
    assert np.isnan(scores["melr"])
    assert scores["jsd"] < 0.01
    assert any(note.startswith("melr is missing. 1 of the 8 generated") for note in comparison.notes)


def test_channels_give_a_tidy_table(smooth):
    reference = np.stack([smooth(8), 100 * smooth(8, seed=1)], axis=1)
    table = compare(
        reference * np.reshape([1, 2], (2, 1, 1)), reference, reference[:4], resamples=0
    ).to_dataframe()
    assert list(table) == ["channel", "generator", "score", "value", "low", "high"]
    np.testing.assert_allclose(
        table.query("generator == 'generated' and score == 'melr'")["value"], [0, np.log(4)]
    )


def test_blank_fields_are_not_flattered(smooth):
    comparison = compare(np.zeros((8, 12, 20)), smooth(8), resamples=2)
    assert comparison.scores["melr"].sel(generator="generated") == np.inf
    assert any(note.startswith("flatness_error is missing") for note in comparison.notes)


def test_fields_that_are_upside_down_are_noted(smooth, region):
    def notes(generated, reference):
        return " ".join(compare(generated, region(reference), scores="jsd", resamples=0).notes)

    mean = 280 + 5 * smooth(1, seed=9)
    generated, reference = (mean + smooth(16, seed) for seed in range(2))
    reference[:, :3, :5] = np.nan
    assert "generated fields seem to be upside down" in notes(generated[:, ::-1], reference)
    for upright in (generated, generated + 3, 2 * mean - generated[:1], 280 + smooth(16)):
        assert "upside down" not in notes(upright, reference)


def test_a_reference_that_holds_the_context_is_noted(smooth):
    for reference, noted in [(smooth(8, seed=1), True), (smooth(8, seed=2), False)]:
        comparison = compare(smooth(8), reference, smooth(8, seed=1), scores="copy_rate", resamples=0)
        assert ("no control" in " ".join(comparison.notes)) == noted

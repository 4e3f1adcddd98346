import json

import numpy as np
import pytest

from fieldgen import FieldgenError, evaluation
from fieldgen.evaluation import Accumulator, compare, energy_spectrum, w2
from fieldgen.evaluation.baselines import gaussian


def triads(count, seed):
    """Randomly shifted fields with one flux, under noise."""
    random = np.random.default_rng(seed)
    y, x = np.indices((16, 16))[:, None] * np.pi / 8 + random.uniform(0, 7, (2, count, 1, 1))
    return np.cos(x) + np.cos(2 * y) + np.cos(x + 2 * y) + 0.5 * random.standard_normal((count, 16, 16))


def test_baselines_are_flagged_by_the_scores_meant_for_them():
    generated, reference, floor = (triads(256, seed) for seed in range(3))
    scores = compare(generated, reference, triads(32, 3), floor=floor, vorticity=True, resamples=0).scores
    assert scores["generator"].values.tolist() == [
        "generated",
        "floor",
        "copy",
        "gaussian",
        "copula",
        "iaaft",
    ]
    assert (scores["melr"][:4] < 0.08).all()
    assert scores["copy_rate"][:5].values.tolist() == [0, 0, 1, 0, 0]
    np.testing.assert_allclose(scores["flux_error"][:5], [0, 0, 0, 1, 1], atol=0.2)
    for name in set(scores) - {
        "melr_weighted",
        "energy_flux_error",
        "novelty",
        "copy_rate",
        "patch_copy_rate",
    }:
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


def test_an_empty_field_is_left_out_and_costs_no_score(smooth):
    fields = np.stack([smooth(24), smooth(24, seed=1)], axis=1)
    fields[..., :2, :3] = np.nan
    whole = np.split(fields, 3)
    gapped = [np.insert(each, 5, each[0], axis=0) for each in whole]
    gapped[0][5] = gapped[1][5, 0] = gapped[2][5, 1] = np.nan
    options = {"scores": ["melr", "w2", "diversity", "copy_rate"], "baselines": ["copy"], "resamples": 2}
    found, expected = (compare(*sets, periodic=False, **options) for sets in (gapped, whole))
    assert found.scores.to_dataarray().notnull().all()
    assert found.scores.identical(expected.scores)
    assert found.intervals.identical(expected.intervals)
    assert sum("1 of the 9" in note and "sample 5" in note for note in found.notes) == 3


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


def test_json_keeps_the_sign_of_an_infinite_difference(smooth):
    sets = {"blank": np.zeros((8, 12, 20)), "sound": smooth(8)}
    rows = json.loads(compare(sets, smooth(8), scores="melr", resamples=2).to_json())["scores"]
    assert {row["generator"]: row["value"] for row in rows}["sound − blank"] == "-Infinity"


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


def test_generators_are_paired_on_one_reference(smooth):
    own, reference = 2 * smooth(12), smooth(12, seed=1)
    result = compare({"A_1": own, "B": 1.05 * own}, reference, scores=["melr"], resamples=20)
    (gap,) = result.differences.itertuples()
    assert gap.generator == "B − A_1"
    assert [gap.low, gap.value, gap.high] == pytest.approx([2 * np.log(1.05)] * 3, abs=0.03)
    assert gap.low > 0
    header, row = (line.removesuffix(r" \\").split(" & ") for line in result.to_latex().splitlines()[2:5:2])
    assert header == ["", r"A\_1", "B", "Other true fields", r"B $-$ A\_1"]
    assert row[1].startswith(rf"$\mathbf{{{evaluation.melr(own, reference):.2f}}} \pm ")
    with pytest.raises(FieldgenError, match="cannot be called 'floor'"):
        compare({"floor": own}, reference)


def test_an_accumulator_scores_its_batches_as_one_set_in_bounded_memory(smooth):
    own, reference = 2 * smooth(12), smooth(12, seed=1)
    every, few = (Accumulator(scores=["melr"], most_fields=most) for most in (12, 5))
    for start in range(0, 12, 4):
        for accumulator in (every, few):
            accumulator.update(own[start : start + 4], reference[start : start + 4])
    assert every.compute().scores["melr"][0] == pytest.approx(evaluation.melr(own, reference))
    assert "5 of the 12 generated fields were kept, at random." in few.compute().notes
    every.reset()
    with pytest.raises(FieldgenError, match="no reference fields yet"):
        every.compute()


def test_the_baselines_get_the_mapping_of_rain_and_the_prior_over_spectra(smooth):
    rain = np.maximum(smooth(32) - 0.1, 0)
    for periodic in (True, False):
        drawn = gaussian(rain, 64, periodic=periodic)
        assert drawn.min() == 0
        assert np.mean(drawn == 0) == pytest.approx(np.mean(rain == 0), abs=0.03)

    prior = [amplitude * energy_spectrum(smooth(256, seed)) for seed, amplitude in [(2, 1), (3, 2), (4, 5)]]
    sets = smooth(128, 5), smooth(256, 6), smooth(3, 7)
    options = {"scores": ["melr"], "baselines": ["gaussian"], "resamples": 0}
    alone, aided = (compare(*sets, prior=each, **options).scores["melr"][-1] for each in (None, prior))
    assert aided < 0.7 * alone


def test_doubtful_input_is_noted(smooth):
    def notes(fields, **options):
        return " ".join(compare(fields, fields, scores="melr", resamples=0, **options).notes)

    assert "do not all join" in notes(smooth(8, shape=(24, 40), scale=3)[:, :12, :20])
    assert "do not all join" not in notes(smooth(8))
    assert "If they are u and v" in notes(np.stack([smooth(8), smooth(8, 1)], axis=1), vorticity=True)

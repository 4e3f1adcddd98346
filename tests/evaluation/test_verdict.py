"""The verdict on arrays: each impostor is caught by the check that is meant for it."""

import numpy as np
import pytest

from fieldgen import FieldgenError
from fieldgen.evaluation.baselines import gaussian, iaaft
from fieldgen.reporting import judge

QUICK = {"resamples": 12, "baselines": ["copy", "iaaft"]}


def answers(judgement, channel=""):
    return {check.claim: (check.answer, check.score) for check in judgement.checks[channel]}


@pytest.mark.parametrize(
    ("spoil", "failed"),
    [
        (lambda fields: fields, []),
        (lambda fields: fields + 50, ["Matches the values"]),
        (np.negative, ["Matches the structure"]),
        (lambda fields: iaaft(fields, len(fields)), ["Matches the structure"]),
    ],
    ids=["true", "offset", "negated", "iaaft"],
)
def test_an_impostor_fails_its_own_check_and_no_other(turbulence, spoil, failed):
    own, truth, floor = np.split(turbulence[:96], 3)
    scores = ["jsd", "melr_weighted", "texture_error"]
    found = answers(judge(spoil(own), truth, floor=floor, scores=scores, resamples=12))
    assert len(found) == 3
    assert [claim for claim, (answer, _) in found.items() if answer in ("No", "Partly")] == failed


def test_rain_shuffled_against_temperature_fails_on_its_links(smooth):
    heat = smooth(96)
    fields = np.stack([280 + heat, np.maximum(heat + 0.5 * smooth(96, 1), 0)], axis=1)
    own, truth, floor = np.split(fields, 3)
    options = {"floor": floor, "periodic": False, "scores": ["cross_correlation_error"], "resamples": 12}
    assert answers(judge(own, truth, **options), "1")["Links its channels"][0] == "Yes"
    own[:, 1] = own[::-1, 1]
    assert answers(judge(own, truth, **options), "1")["Links its channels"][0] == "No"


def test_a_surrogate_context_shows_whether_more_than_the_spectrum_is_used(turbulence):
    context, truth, floor = turbulence[:40], turbulence[40:76], turbulence[76:]
    generators = {"Yes": lambda given: np.roll(given, 5, -1), "No": lambda given: gaussian(given, 40)}
    for expected, generate in generators.items():
        options = {"floor": floor, "generate": generate, "scores": ["texture_error"], **QUICK}
        assert answers(judge(generate(context), truth, context, **options))["Uses the context"][0] == expected


def test_a_check_with_no_value_is_not_a_failure(smooth):
    fields = np.full((48, 12, 20), np.nan)
    fields[:, :3, :4] = smooth(48)[:, :3, :4]
    own, truth, context = np.split(fields, 3)
    found = judge(own, truth, context, periodic=False, scores=["jsd", "patch_copy_rate"], **QUICK)
    assert answers(found)["Makes new fields"][0] == "Unclear"
    assert "fails" not in str(found)


def test_a_floor_that_would_fail_true_fields_is_refused(smooth):
    with pytest.raises(FieldgenError, match="floor has 16 fields, for 4 samples"):
        judge(smooth(4), smooth(8, 1), floor=smooth(16, 2), scores=["melr"], resamples=2)

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from fieldgen import FieldgenError
from fieldgen.evaluation import compare


def rows(generated, reference, scores, **options):
    table = compare(generated, reference, scores=scores, **options).to_dataframe()
    return table[table["generator"] == "generated"].set_index("score")


def width(generated, reference, **options):
    row = rows(generated, reference, ["melr"], **options).loc["melr"]
    return row["high"] - row["low"]


def test_intervals_cover_the_mean_score_and_match_its_scatter(smooth):
    names = ["melr", "jsd", "w2", "marginal_w2", "structure_error"]
    tables = pd.concat(
        rows(1.5 * smooth(24, seed, (6, 8)), smooth(24, 100 + seed, (6, 8)), names, resamples=20)
        for seed in range(24)
    )
    for _, table in tables.groupby("score"):
        mean = table["value"].mean()
        assert ((table["low"] < mean) & (mean < table["high"])).mean() > 0.8
        assert 0.7 < (table["high"] - table["low"]).mean() / (4 * table["value"].std()) < 2


def test_repeating_each_field_within_a_block_adds_no_certainty(smooth):
    pair = 2 * smooth(12), smooth(12, seed=1)
    repeated = [np.repeat(fields, 8, axis=0) for fields in pair]
    honest = width(*pair)
    assert width(*repeated) < 0.5 * honest
    assert width(*repeated, block=8) == pytest.approx(honest)

    def along(**coords):
        return [
            xr.DataArray(v, {k: ("sample", c) for k, c in coords.items()}, ("sample", "y", "x"))
            for v in repeated
        ]

    assert width(*along(block=np.arange(96) // 8)) == pytest.approx(honest)
    for calendar in ("standard", "360_day"):
        times = xr.date_range("2000-01-01", periods=96, freq="3h", calendar=calendar)
        assert width(*along(time=times), block="1D") == pytest.approx(honest)
    assert width(*along(time=times)) > 0.6 * honest


def test_one_block_has_no_interval_and_says_so(smooth):
    comparison = compare(smooth(4), smooth(4, seed=1), scores=["melr"], block=4)
    assert comparison.intervals["melr"].isnull().all()
    assert any("shorter `block`" in note for note in comparison.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"block": 0}, "block is 0"),
        ({"block": "soon"}, "no duration"),
        ({"block": "5D"}, "no set has dates"),
        ({"resamples": 1}, "resamples is 1"),
        ({"seed": -1}, "seed is -1"),
        ({"scores": ["mler"]}, "Did you mean 'melr'"),
        ({"scores": ["copy_rate"]}, "needs a context"),
    ],
)
def test_bad_options_name_their_cause(smooth, options, message):
    with pytest.raises(FieldgenError, match=message):
        compare(smooth(4), smooth(4, seed=1), **options)


def test_the_interval_of_diversity_covers_that_of_true_fields(smooth):
    sets = ((smooth(24, seed, (6, 8)), smooth(24, 100 + seed, (6, 8))) for seed in range(40))
    table = pd.concat(rows(*pair, ["diversity"], periodic=False, resamples=20) for pair in sets)
    assert ((table["low"] < 1) & (table["high"] > 1)).mean() >= 0.925

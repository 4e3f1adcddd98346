from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from fieldgen import FieldgenError
from fieldgen.reporting import score_run, summary


def values(table, scope, generator, score):
    rows = table[(table["scope"] == scope) & (table["generator"] == generator) & (table["score"] == score)]
    return rows.set_index(scope)["value"].to_dict()


def test_an_oracle_scores_near_the_floor_and_a_wrong_context_does_not(oracle, flows):
    table = score_run(oracle, flows, samples=64, contexts=2, steps=5, sampler="heun")
    right = values(table, "task", "generated", "melr")
    assert list(right) == ["b", "c", "d"]
    assert max(right.values()) < 0.12
    assert values(table, "split", "generated", "melr")["test"] == pytest.approx((right["b"] + right["c"]) / 2)
    assert set(values(table, "task", "floor", "copy_rate").values()) == {0}
    assert set(values(table, "task", "copy", "copy_rate").values()) == {1}

    ratios = {"b": 10.5, "c": 10, "d": 10.5}
    wrong = values(table, "task", "wrong_context", "melr")
    assert values(table, "task", "wrong_context", "viscosity_ratio") == pytest.approx(ratios)
    assert wrong == pytest.approx({name: 2 * np.log(ratio) for name, ratio in ratios.items()}, abs=0.1)
    assert values(table, "task", "wrong_context", "melr_ratio")["d"] == pytest.approx(wrong["d"] / right["d"])
    assert oracle.calls == [(32, 64, "heun", 5)] * 4 * 2


def test_a_task_scores_the_same_whatever_else_is_scored(oracle, flows):
    every, one = (score_run(oracle, flows, samples=16, splits=splits) for splits in (None, ["ood_high"]))
    pd.testing.assert_frame_equal(every[every["split"] == "ood_high"].reset_index(drop=True), one)


def test_the_verdict_catches_a_copier(copier, flows):
    text = summary(score_run(copier, flows, samples=32))
    assert "It fails “Makes new fields” (copy rate at most 1%) on test (100.0%), ood_high (100.0%)." in text
    assert "It fails “Uses the context”" not in text


def test_the_verdict_catches_a_model_that_ignores_its_context(oracle, flows):
    truthful = oracle.function
    oracle.function = lambda context, n, seed: truthful(context / context.std(), n, seed)
    text = summary(score_run(oracle, flows, samples=16))
    assert "It fails “Uses the context”" in text
    assert "On every split, weighted MELR is lower for the copied context" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"splits": ["tset"]}, "Did you mean 'test'"),
        ({"splits": []}, "no unseen task"),
        ({"context_size": 1}, "context_size is 1"),
        ({"samples": 0}, "samples is 0"),
        ({"samples": 10**6}, "100000"),
        ({"seed": -1}, "seed is -1"),
    ],
)
def test_bad_options_are_refused_before_sampling(oracle, flows, options, message):
    with pytest.raises(FieldgenError, match=message):
        score_run(oracle, flows, **options)
    assert not oracle.calls


def test_the_verdict_catches_a_stuck_generator(oracle, flows):
    truthful = oracle.function
    oracle.function = lambda context, n, seed: truthful(context, 4, seed)[np.arange(n) % 4]
    assert "It fails “Varies its fields”" in summary(score_run(oracle, flows, samples=16, splits="ood_high"))


def verdict_on(*more, channel="", **scores):
    """The summary of scores given as (generated, floor, copy, gaussian)."""
    usual = {"melr_weighted": [0.1] * 4, "flatness_error": [0.1, 0.1, 0.1, 1], "copy_rate": [0, 0, 1, 0]}
    table = pd.DataFrame(
        {**usual, "diversity": [1] * 4, **scores}, ["generated", "floor", "copy", "gaussian"]
    )
    rows = table.reset_index(names="generator").melt("generator", var_name="score")
    rows = pd.DataFrame([*rows.to_numpy(), *more], columns=rows.columns)
    return summary(rows.assign(scope="split", split="test", channel=channel))


@pytest.mark.parametrize(("off", "expected"), [(1.5, "1 more cannot be judged"), (10, "fails 1 of 5")])
def test_tasks_that_are_alike_cannot_show_that_the_context_is_ignored(off, expected):
    assert expected in verdict_on(
        ("wrong_context", "melr_ratio", 1.2), ("wrong_context", "viscosity_ratio", off)
    )


def test_a_name_cannot_steer_the_terminal(cli, tmp_path):
    name = "\x1b]0;title\x07"
    for text in (
        verdict_on(channel=name),
        cli("evaluate", "run", tmp_path / name, "--out", tmp_path / "out")[2],
    ):
        assert r"\x1b]0;title\x07" in text
        assert "\x1b" not in text


def test_a_generator_may_return_plain_arrays(oracle, flows):
    plain = SimpleNamespace(sample=lambda *given, **options: oracle.sample(*given, **options).values)
    pd.testing.assert_frame_equal(
        *(score_run(each, flows, samples=8, splits="ood_high") for each in (plain, oracle))
    )


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        (
            {"melr_weighted": [0.45, 0.3, 0.4, 0.4]},
            "passes “Matches the spectrum” on test only at a wider bar",
        ),
        (
            {"melr_weighted": [0.55, 0.3, 0.4, 0.4]},
            "(0.550; true fields miss the bar too, so it is 0.500 here)",
        ),
        ({"melr_weighted": [0.2, 0.1, 0.4, 0.4]}, "fails 1 of 4"),
        ({"melr_weighted": [0.1, 0.3, 0.4, 0.4]}, "(true 0.300, copied 0.400, Gaussian 0.400)"),
        ({"flatness_error": [0.3, 0.1, 0.1, 0.11]}, "fails 1 of 4"),
        ({"copy_rate": [0.5, 0.04, 1, 0]}, "so it is 5.0% here"),
        ({"flatness_error": [0.1, 0.1, 0.1, 0.11]}, "passes all 3 checks; 1 more cannot be judged"),
    ],
)
def test_a_bar_widens_only_where_true_fields_miss_it(scores, expected):
    assert expected in verdict_on(**scores)


def test_a_seen_split_is_named_once(oracle, flows):
    with pytest.warns(UserWarning, match="^The model learned from the train tasks") as caught:
        score_run(oracle, flows, samples=16, splits="train")
    assert len(caught) == 1

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from fieldgen import FieldgenError
from fieldgen.reporting import score_run, summary

QUICK = {"context_size": 4, "samples": 4, "resamples": 2}


def values(table, scope, generator, score):
    rows = table[(table["scope"] == scope) & (table["generator"] == generator) & (table["score"] == score)]
    return rows.set_index(scope)["value"].to_dict()


def test_an_oracle_scores_near_the_floor_and_a_wrong_context_does_not(contest):
    oracle, table = contest
    right = values(table, "task", "generated", "melr")
    assert list(right) == ["b", "c"]
    assert max(right.values()) < 0.16
    assert values(table, "split", "generated", "melr")["test"] == pytest.approx((right["b"] + right["c"]) / 2)
    assert set(values(table, "task", "floor", "copy_rate").values()) == {0}
    assert set(values(table, "task", "copy", "copy_rate").values()) == {1}

    ratios = {"b": 10.5, "c": 10}
    wrong = values(table, "task", "wrong_context", "melr")
    assert values(table, "task", "wrong_context", "viscosity_ratio") == pytest.approx(ratios)
    assert wrong == pytest.approx({name: 2 * np.log(ratio) for name, ratio in ratios.items()}, abs=0.15)
    assert values(table, "task", "wrong_context", "melr_ratio")["c"] == pytest.approx(wrong["c"] / right["c"])
    assert oracle.calls == [(16, 32, "heun", 5)] * 6  # each task's own, wrong and surrogate context


def test_each_rival_gets_its_own_verdict_and_its_paired_differences(contest):
    _, table = contest
    verdicts = dict(part.split(" ", 1) for part in summary(table).split("\n") if " checks" in part)
    assert verdicts["The"].startswith("model passes all")
    failures = dict(zip(verdicts, summary(table).split(" checks")[1:], strict=True))
    assert "It fails “Makes new fields” on test." in failures["copier"]
    assert "It fails “Varies its fields” on test." in failures["stuck"]
    assert "It fails “Uses the context” on test." in failures["deaf"]
    assert "worse than the model in weighted MELR" in " ".join(failures["deaf"].split()).split("deaf is")[1]
    deaf, oracle, gap = (
        values(table, "task", name, "jsd") for name in ("deaf", "generated", "deaf − generated")
    )
    assert gap == pytest.approx({task: deaf[task] - oracle[task] for task in "bc"})


def test_a_task_scores_the_same_whatever_else_is_scored_and_from_plain_arrays(oracle, flows):
    plain = SimpleNamespace(sample=lambda *given, **options: oracle.sample(*given, **options).values)
    with pytest.warns(UserWarning, match="^The model learned from the train tasks") as caught:
        both = score_run(oracle, flows, splits=["train", "ood_high"], **QUICK)
    assert len(caught) == 1
    one = score_run(plain, flows, splits="ood_high", **QUICK)
    both, one = (each[~each["score"].str.endswith("_limit")].reset_index(drop=True) for each in (both, one))
    pd.testing.assert_frame_equal(both[both["split"] == "ood_high"].reset_index(drop=True), one)


def test_several_contexts_are_averaged(oracle, flows):
    table = score_run(oracle, flows, splits="ood_high", contexts=2, **QUICK)
    rows = table.query("generator == 'generated' and score == 'melr'")
    assert rows["count"].tolist() == [2, 2]
    assert (rows["std"] > 0).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"splits": ["tset"]}, "Did you mean 'test'"),
        ({"splits": []}, "no unseen task"),
        ({"context_size": 1}, "context_size is 1"),
        ({"samples": 0}, "samples is 0"),
        ({"samples": 10**6}, "100000"),
        ({"seed": -1}, "seed is -1"),
        ({"rivals": {"floor": "run"}}, "cannot be called 'floor'"),
    ],
)
def test_bad_options_are_refused_before_sampling(oracle, flows, options, message):
    with pytest.raises(FieldgenError, match=message):
        score_run(oracle, flows, **options)
    assert not oracle.calls

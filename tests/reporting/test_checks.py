"""The rules of the verdict, on tables whose scores and errors are given."""

import numpy as np
import pandas as pd
import pytest

from fieldgen.reporting import summary

GENERATORS = ["generated", "floor", "copy", "gaussian"]


def verdict_on(*more, channel="", error=0.01, **scores):
    """The summary, on one line, of scores given as (generated, floor, copy, gaussian)."""
    rows = pd.DataFrame(scores, GENERATORS).reset_index(names="generator").melt("generator", var_name="score")
    rows = pd.DataFrame([*rows.to_numpy(), *more], columns=rows.columns)
    return " ".join(
        summary(rows.assign(scope="split", split="test", channel=channel, error=error, dof=30)).split()
    )


@pytest.mark.parametrize(
    ("errors", "error", "expected"),
    [
        ([0.12, 0.1, 0.1, 1], 0.01, "Yes Texture error is 0.120, close enough to the 0.100 of true fields"),
        (
            [0.5, 0.1, 0.1, 1],
            0.01,
            "Partly Texture error is 0.500, clearly above the 0.100 of true fields, but",
        ),
        (
            [1, 0.1, 0.1, 1],
            0.01,
            "No Texture error is 1.00, clearly above the 0.100 of true fields, and level",
        ),
        ([0.5, 0.1, 0.1, 1], 0.25, "about 10 times as many independent fields in each set would settle it"),
        (
            [0.5, 0.1, 0.5, 1],
            0.01,
            "Unclear Texture error is 0.500 beside the 0.100 of true fields and the 0.500",
        ),
        ([np.nan, 0.1, 0.1, 1], 0.01, "The model cannot be judged"),
        ([1, np.nan, 0.1, 1], 0.01, "The model cannot be judged"),
    ],
)
def test_an_answer_follows_the_floor_the_context_the_baseline_and_the_error(errors, error, expected):
    assert expected in verdict_on(texture_error=errors, error=error)


def test_a_real_fault_that_is_too_small_to_matter_passes():
    assert "passes all 1" in verdict_on(melr_weighted=[0.03, 0.001, 0.001, 0.001], error=1e-5)


@pytest.mark.parametrize(("off", "expected"), [(1.5, "passes 1 of 2 checks; 1 cannot"), (10, "fails 1 of 2")])
def test_tasks_that_are_alike_cannot_show_that_the_context_is_ignored(off, expected):
    controls = ("wrong_context", "melr_ratio", 1.2), ("wrong_context", "viscosity_ratio", off)
    assert expected in verdict_on(*controls, melr_weighted=[0.1] * 4)


def test_a_name_cannot_steer_the_terminal(cli, tmp_path):
    name = "\x1b]0;title\x07"
    for text in (
        verdict_on(channel=name, jsd=[0.1] * 4),
        cli("evaluate", "run", tmp_path / name, "--out", tmp_path / "out")[2],
    ):
        assert r"\x1b]0;title\x07" in text
        assert "\x1b" not in text

"""A new score or baseline is a function and one line in a registry."""

import numpy as np
import pytest

from fieldgen.evaluation import compare
from fieldgen.evaluation.baselines import BASELINES, Baseline
from fieldgen.evaluation.scores import SCORES, Metric


def ranges(batch, grid):
    return np.nanmax(batch, axis=(1, 2)) - np.nanmin(batch, axis=(1, 2))


def range_error(generated, reference):
    return abs(generated.mean(ranges) / reference.mean(ranges) - 1)


def mean_map(context, count, seed, periodic):
    return np.repeat(context.mean(axis=0, keepdims=True), count, axis=0)


def test_they_get_intervals_and_their_titles_in_every_table(smooth, monkeypatch):
    monkeypatch.setitem(SCORES, "range_error", Metric("Range & co", range_error))
    monkeypatch.setitem(BASELINES, "mean_map", Baseline("Mean <map>", mean_map))
    truth = smooth(8)
    result = compare(
        1.5 * truth, truth, np.stack([truth[0], -truth[0]]), scores="range_error", baselines="mean_map"
    )
    row = result.to_dataframe().set_index("generator")
    assert row["value"][["generated", "mean_map"]].tolist() == pytest.approx([0.5, 1])
    assert row["low"]["generated"] < 0.5 < row["high"]["generated"]
    assert r"Range \& co & $0.500 \pm" in result.to_latex()
    assert "Mean &lt;map&gt;" in result.to_html()
    assert "<td >0.500 [" in result.to_html()

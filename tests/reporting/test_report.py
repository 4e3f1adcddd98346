import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fieldgen import FieldgenError
from fieldgen.models.run_folder import SHIPPED
from fieldgen.reporting import evaluate, score_run


def test_the_shipped_model_and_a_readout_run_share_a_self_contained_report(cli, flows, tmp_path):
    out, rival = tmp_path / "report", shutil.copytree(SHIPPED, tmp_path / "gaussian")
    options = "--samples", 6, "--context-size", 6, "--steps", 2, "--resamples", 3, "--splits", "ood_high"
    status, printed, _ = cli("evaluate", "shipped", flows, "--rival", rival, "--out", out, *options)
    assert status == 0

    page, table = (out / "report.html").read_text(encoding="utf-8"), pd.read_csv(out / "scores.csv")
    assert set(re.findall(r'(?:src|href)="(.{14})', page)) == {"data:image/png"}
    assert re.search(r"<h1>(.*)</h1>", page)[1] in printed
    assert "“The model” is shipped." in page
    differences = table[table["generator"] == f"{tmp_path.name}/gaussian − generated"].set_index("score")
    assert (differences.loc[["melr", "texture_error", "flux_error"], ["low", "high"]] == 0).all(axis=None)
    for value in table.query("generator == 'floor' and score in ['jsd', 'flux_error', 'w2']")["value"]:
        assert f">{value:#.3g}<" in page
    assert Image.open(out / "overview.png").width > 600
    assert (out / "overview.png").stat().st_size < 300_000


def test_a_small_masked_region_with_channels(copier, coast, tmp_path):
    with pytest.warns(UserWarning, match="pool|floor|Masked"):
        table = evaluate(copier, coast, tmp_path / "report", samples=20, resamples=2)
    assert np.isfinite(table["value"]).all()
    assert set(table["channel"]) == {"t2m", "@<i>$\\nope$"}
    assert "flux_error" not in set(table["score"])
    assert "wrong_context" not in set(table["generator"])

    page = (tmp_path / "report" / "report.html").read_text(encoding="utf-8")
    assert "The context is the whole pool of 10 fields, not 32." in page
    assert "10 fields, not 20" in page
    assert "&lt;known&gt;" in page
    assert "Data by &lt;A &amp; B&gt;" in page
    assert "1+1 <b>" not in page
    assert "@<i>" not in page
    assert set(pd.read_csv(tmp_path / "report" / "scores.csv")["task"].dropna()) == {"'=1+1 <b>$_$"}


def test_an_earlier_report_survives_a_refusal_and_a_failure(oracle, flows, tmp_path):
    out = tmp_path / "report"
    out.mkdir()
    (out / "scores.csv").write_text("earlier")
    (out / "report.html").write_text("An earlier fieldgen report")
    with pytest.raises(FieldgenError, match="already exists"):
        evaluate(oracle, flows, out)
    assert not oracle.calls

    oracle.function = lambda context, n, seed: np.full((n, 12, 16), np.nan)
    with pytest.raises(FieldgenError, match="task b are not finite"):
        evaluate(oracle, flows, out, overwrite=True)
    assert (out / "scores.csv").read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [out]


def test_a_folder_with_other_work_is_never_replaced(oracle, flows, tmp_path):
    for name in ("report.html", "run.json"):
        (tmp_path / name).write_text("fieldgen")
    with pytest.raises(FieldgenError, match=r"holds run\.json, which is no part of a report"):
        evaluate(oracle, flows, tmp_path, overwrite=True)
    assert (tmp_path / "run.json").read_text() == "fieldgen"


class Interrupted:
    """Copies its context with a little noise, and can be stopped at one of its calls."""

    calls, stop_at = 0, None

    def __dask_tokenize__(self):
        return "interrupted"

    def sample(self, context, n, seed, **_):
        Interrupted.calls += 1
        if Interrupted.calls == Interrupted.stop_at:
            raise KeyboardInterrupt
        return context.values[:n] + np.random.default_rng(seed).normal(0, 1e-4, (n, *context.shape[1:]))


def test_an_evaluation_resumes_to_the_same_scores(flows, tmp_path, monkeypatch):
    options = {"splits": "ood_high", "context_size": 4, "samples": 4, "resamples": 2}
    whole = score_run(Interrupted(), flows, **options)
    monkeypatch.setattr(Interrupted, "calls", 0)
    monkeypatch.setattr(Interrupted, "stop_at", 3)  # after the task's own and surrogate contexts
    with pytest.raises(KeyboardInterrupt):
        evaluate(Interrupted(), flows, tmp_path / "report", **options)
    pd.testing.assert_frame_equal(evaluate(Interrupted(), flows, tmp_path / "report", **options), whole)
    assert Interrupted.calls == 4
    assert "ood_high · ν = 0.021" in (tmp_path / "report" / "report.html").read_text("utf-8")
    assert [path.name for path in tmp_path.iterdir()] == ["report"]

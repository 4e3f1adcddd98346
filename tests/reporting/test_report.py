import re
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from cyclopts import App
from PIL import Image

from fieldgen import FieldgenError
from fieldgen.cli.evaluate import evaluate as command
from fieldgen.reporting import evaluate


def test_the_command_writes_a_self_contained_report(oracle, flows, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "fieldgen.sampling", SimpleNamespace(load=lambda run: oracle))
    out = tmp_path / "report"
    arguments = ["run", flows, "--out", out, "--samples", 16, "--splits", "test,ood_high"]
    App(default_command=command, result_action="return_value")([str(each) for each in arguments])

    page, table = (out / "report.html").read_text(encoding="utf-8"), pd.read_csv(out / "scores.csv")
    assert re.findall(r'(?:src|href)="(.{14})', page) == ["data:image/png"] * 2
    assert re.search(r"<h1>(.*)</h1>", page)[1] in capsys.readouterr().out
    for value in table.query("score in ['jsd', 'flux_error', 'w2']")["value"]:
        assert f"<td>{value:#.3g}<" in page
    for spread in table.query("score == 'jsd'")["std"].dropna():
        assert f"± {spread:#.2g}" in page
    assert Image.open(out / "overview.png").width > 600
    assert (out / "overview.png").stat().st_size < 300_000


def test_a_small_masked_region_with_channels(copier, coast, tmp_path):
    with pytest.warns(UserWarning, match="pool|floor|Masked"):
        table = evaluate(copier, coast, tmp_path / "report", samples=20)
    assert np.isfinite(table["value"]).all()
    assert set(table["channel"]) == {"t2m", "@<i>$\\nope$"}
    assert "flux_error" not in set(table["score"])
    assert "wrong_context" not in set(table["generator"])

    page = (tmp_path / "report" / "report.html").read_text(encoding="utf-8")
    assert "The context is the whole pool of 10 fields, not 32." in page
    assert "10 fields, not 20" in page
    assert "&lt;known&gt;" in page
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


def test_the_report_credits_the_data(small_run, make_family, tmp_path):
    family = make_family(change=lambda fields: fields.assign_attrs(attribution="Data by <A & B>"))
    evaluate(small_run, family, tmp_path / "report", samples=8, steps=2)
    assert "Data by &lt;A &amp; B&gt;" in (tmp_path / "report" / "report.html").read_text()


def test_a_folder_with_other_work_is_never_replaced(oracle, flows, tmp_path):
    for name in ("report.html", "run.json"):
        (tmp_path / name).write_text("fieldgen")
    with pytest.raises(FieldgenError, match=r"holds run\.json, which is no part of a report"):
        evaluate(oracle, flows, tmp_path, overwrite=True)
    assert (tmp_path / "run.json").read_text() == "fieldgen"

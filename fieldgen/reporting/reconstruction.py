"""Score reconstructions beside kriging, and write scores.csv, report.html and overview.png."""

import base64
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fieldgen.evaluation import compare_ensembles
from fieldgen.evaluation.comparison.tables import write_csv
from fieldgen.evaluation.labels import MINUS
from fieldgen.evaluation.plots.cases import cases_figure
from fieldgen.reporting._page import template
from fieldgen.reporting._table import shown
from fieldgen.sampling.reconstruction import Trial

_SCORES = {
    "crps": "CRPS",
    "ensemble_mean_error": "Error of the mean",
    "spread_over_error": "Spread over error",
}
_COLUMNS = {"generated": "Model", "kriging": "Kriging", "context": "The context alone"}
_RELIABLE = (0.85, 1.15)
_MOST_PICTURED_CHANNELS = 8
_INCHES_A_MAP = 1.7


def write_trial(trial: Trial, folder: Path) -> list[str]:
    """Write the report's folder, and return its findings as sentences."""
    table = compare_ensembles(trial.ensembles, trial.truth)
    table = table[table["generator"] != "floor"]
    pictured = trial.pictures["channel"].values[:_MOST_PICTURED_CHANNELS]
    pictures = {name: _png(cases_figure(trial.pictures.sel(channel=name))) for name in pictured}
    findings = list(_findings(table, next(iter(trial.ensembles))))
    page = template("reconstruction").render(
        source=trial.source,
        findings=findings,
        notes=trial.notes,
        pictures={name: base64.b64encode(picture).decode() for name, picture in pictures.items()},
        tables=list(_tables(table)),
    )
    folder.mkdir()
    write_csv(table, folder / "scores.csv")
    (folder / "report.html").write_text(page, encoding="utf-8")
    (folder / "overview.png").write_bytes(pictures[pictured[0]])
    return findings


def _findings(table: pd.DataFrame, own: str) -> Iterator[str]:
    rival = "context" if own == "kriging" else "kriging"
    for channel, group in table.groupby("channel", sort=False):
        scores = group.set_index(["generator", "score"])
        spread = scores["value"][own, "spread_over_error"]
        gain = scores.loc[f"{rival}{MINUS}{own}", "crps"]
        if gain["low"] > 0 or gain["high"] < 0:
            meaning = "better" if gain["low"] > 0 else "worse"
            meaning += (
                " by more than chance" if gain["high"] > gain["low"] else ", in too few cases to be sure"
            )
        else:
            meaning = "no clear difference"
        trust = (
            "too narrow" if spread < _RELIABLE[0] else "too wide" if spread > _RELIABLE[1] else "about right"
        )
        ours, theirs = (shown("crps", scores["value"][name, "crps"]) for name in (own, rival))
        yield (
            f"{channel}: CRPS is {ours}, against {theirs} for {_COLUMNS[rival].lower()}: {meaning}."
            + (f" The spread is {spread:.2f} times the error: {trust}." if np.isfinite(spread) else "")
        )


def _tables(table: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for channel, group in table.groupby("channel", sort=False):
        columns = {
            name: MINUS.join(_COLUMNS[part] for part in name.split(MINUS))
            for name in group["generator"].unique()
            if not name.startswith(f"context{MINUS}")
        }
        rows: dict[str, dict[str, tuple[str, str]]] = {}
        for name, score, value, low, high in group[["generator", "score", "value", "low", "high"]].to_numpy():
            interval = f"{shown(score, low)} to {shown(score, high)}" if high > low else ""
            rows.setdefault(_SCORES[score], {})[name] = shown(score, value), interval
        yield {"name": channel, "columns": columns, "own": list(columns)[:1], "rows": rows}


def _png(figure: Figure) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=100, facecolor="white")
    return picture.getvalue()

"""Write a table and its comparisons as scores.csv, report.html and overview.png."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd
import xarray as xr

from fieldgen.evaluation import Comparison
from fieldgen.evaluation.comparison.tables import write_csv
from fieldgen.evaluation.labels import BASELINE_NAMES, MINUS, SCORE_NAMES
from fieldgen.reporting._table import is_control, shown
from fieldgen.reporting._verdict import all_checks, rivalry, subject, verdict

_COLUMN_NAMES = {"generated": "Model", "floor": "True fields (floor)", **BASELINE_NAMES}
_MOST_PICTURED_CHANNELS = 8


class Exhibit(NamedTuple):
    """A comparison to be pictured, and what it is called."""

    title: str
    comparison: Comparison

    def as_plain(self) -> list[Any]:
        """Dicts, lists and arrays, which can be stored."""
        parts = {name: part for name, part in vars(self.comparison).items() if name != "notes"}
        return [
            self.title,
            self.comparison.notes,
            {name: part.to_dict("array") for name, part in parts.items()},
        ]

    @classmethod
    def from_plain(cls, plain: Sequence[Any]) -> "Exhibit":
        title, notes, parts = plain
        datasets = {name: xr.Dataset.from_dict(part) for name, part in parts.items()}
        return cls(title, Comparison(notes=tuple(notes), **datasets))


def write_report(
    folder: Path,
    table: pd.DataFrame,
    exhibits: Sequence[Exhibit],
    *,
    title: str,
    outline: str,
    notes: Sequence[str],
    facts: Mapping[str, Any],
) -> None:
    """Make the folder, and write the three files into it."""
    from fieldgen.reporting._figures import overview_picture, pictures

    every = all_checks(table)
    sections: dict[str, list[tuple[str, str]]] = {}
    for exhibit in exhibits:
        for section, channel, picture in pictures(exhibit.comparison, _MOST_PICTURED_CHANNELS):
            caption = " · ".join(filter(None, [exhibit.title, channel]))
            sections.setdefault(section, []).append((caption, base64.b64encode(picture).decode()))
    if len(channels := exhibits[0].comparison.by_channel()) > _MOST_PICTURED_CHANNELS:
        notes = [*notes, f"The first {_MOST_PICTURED_CHANNELS} of {len(channels)} channels are pictured."]
    page = template("report").render(
        title=title,
        outline=outline,
        verdicts={subject(name): (verdict(name, found), found) for name, found in every.items()},
        rivalry=list(rivalry(table)),
        notes=notes,
        scored=set(table["score"]),
        splits=list(_score_tables(table, "split")),
        tasks=list(_score_tables(table, "task")),
        sections=sections,
        facts=facts,
    )
    folder.mkdir()
    write_csv(table, folder / "scores.csv")
    (folder / "report.html").write_text(page, encoding="utf-8")
    firsts = [(each.title, next(iter(each.comparison.by_channel().values()))) for each in exhibits]
    (folder / "overview.png").write_bytes(overview_picture(firsts))


def _score_tables(table: pd.DataFrame, scope: str) -> Iterator[dict[str, Any]]:
    """For each split or task, its name, its columns, and each score's value and interval in each column."""
    rows = table[(table["scope"] == scope) & table["score"].isin(SCORE_NAMES)]
    rows = rows[~rows["generator"].map(is_control).astype(bool)]
    for key, group in rows.groupby(["split", "task", "channel"], sort=False):
        cells: dict[str, dict[str, tuple[str, str]]] = {}
        for name, score, value, low, high in group[["generator", "score", "value", "low", "high"]].to_numpy():
            interval = f"{shown(score, low)} to {shown(score, high)}" if high > low else ""
            cells.setdefault(SCORE_NAMES[score], {})[name] = shown(score, value), interval
        columns = {
            name: MINUS.join(_COLUMN_NAMES.get(part, part) for part in name.split(MINUS))
            for name in group["generator"].unique()
        }
        own = [name for name in columns if name not in ("floor", *BASELINE_NAMES) and MINUS not in name]
        yield {"name": " · ".join(filter(None, map(str, key))), "columns": columns, "own": own, "rows": cells}


def template(name: str) -> jinja2.Template:
    """One of the pages beside this module."""
    loader = jinja2.PackageLoader("fieldgen.reporting", ".")
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return pages.get_template(f"{name}.html.jinja")

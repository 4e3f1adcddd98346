"""Lay out report.html: the verdict, the picture, bias and spread, and then all that they rest on."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from pandas.io.formats.style import Styler

from fieldgen.evaluation.labels import with_units
from fieldgen.evaluation.scores import SCORES
from fieldgen.reporting._pictures import Pictures
from fieldgen.reporting._table import (
    AHEAD,
    ENSEMBLE_SCORES,
    Estimate,
    grouped_estimates,
    heading,
    is_control,
    judged_generators,
    shown,
    shown_amount,
)
from fieldgen.reporting._verdict import Checks, all_checks, rivalry, subject, verdict, what_holds
from fieldgen.reporting.amounts import EXTREMES

Tables = Iterator[tuple[str, str]]
"""Names and HTML."""

_AMOUNTS = {"mean": "Mean", "spread": "Spread", "ensemble_mean_error": "Error of the mean"}
_AMOUNTS |= {name: extreme.title for name, extreme in EXTREMES.items()}


def render_page(
    table: pd.DataFrame,
    pictures: Pictures,
    title: str,
    outline: str,
    notes: Sequence[str],
    facts: Mapping[str, Any],
) -> str:
    """A page that needs no other file."""
    loader = jinja2.PackageLoader("fieldgen.reporting", ".")
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    pages.filters["base64"] = lambda picture: base64.b64encode(picture).decode()
    every = all_checks(table)
    return pages.get_template("report.html.jinja").render(
        title=title,
        outline=outline,
        verdicts=[(verdict(name, found), what_holds(found)) for name, found in every.items()],
        overview=pictures.overview,
        amounts=list(_amount_tables(table)),
        checks=list(_check_tables(every)),
        notes=[*notes, *pictures.notes],
        rivalry=list(rivalry(table)),
        sections=pictures.sections,
        scored=set(table["score"]),
        splits=list(_score_tables(table, "split")),
        tasks=list(_score_tables(table, "task")),
        facts=facts,
    )


def _amount_tables(table: pd.DataFrame) -> Tables:
    generators = judged_generators(table)
    for place, estimates in grouped_estimates(table).items():
        for generator in generators:
            own = {score: each[generator] for score, each in estimates.items() if generator in each}
            if "spread" not in own:
                continue
            scale, rows = own.get("spread_true", own["spread"]).value, {}
            for name in filter(own.__contains__, _AMOUNTS):
                value, true, limit = (
                    own.get(name + end, Estimate()).value for end in ("", "_true", "_limit")
                )
                rows[with_units(_AMOUNTS[name], own[name].units)] = {
                    "Samples": shown_amount(value, scale),
                    "True fields": shown_amount(true, scale),
                    "Bias": shown_amount(np.nan if name in EXTREMES else value - true, scale, "+"),
                    "Limit": shown_amount(limit, scale),
                }
            cells = pd.DataFrame(rows).T
            styler = _styled(cells.loc[:, (cells != "").any()], "amounts")
            yield _named(subject(generator) if generators[1:] else "", place), styler.to_html()


def _check_tables(every: Mapping[str, Checks]) -> Tables:
    for generator, places in every.items():
        for place, checks in places.items():
            cells = pd.DataFrame(map(vars, checks), columns=["claim", "answer", "sentence"]).set_index(
                "claim"
            )
            styler = _styled(cells.rename_axis(None), "checks").hide(axis="columns").format(escape="html")
            styler.set_td_classes(cells[["answer"]].map(str.lower))
            yield _named(subject(generator) if len(every) > 1 else "", place), styler.to_html()


def _score_tables(table: pd.DataFrame, scope: str) -> Tables:
    """For each split or task, a row a score and a column a generator, with each interval under its value."""
    own = judged_generators(table)
    listed = table["score"].isin([*SCORES, *ENSEMBLE_SCORES, "fid"]) | table["score"].str.startswith(AHEAD)
    rows = table[(table["scope"] == scope) & listed]
    rows = rows[~rows["generator"].map(is_control).astype(bool)]
    for key, group in rows.groupby(["split", "task", "channel"], sort=False):
        columns: dict[str, dict[str, str]] = {}
        for name, score, value, low, high in group[["generator", "score", "value", "low", "high"]].to_numpy():
            interval = f"{shown(score, low)} to {shown(score, high)}" if high > low else ""
            columns.setdefault(name, {})[heading(score)] = f"{shown(score, value)}<small>{interval}</small>"
        cells = pd.DataFrame(columns).fillna("")
        styler = _styled(cells, "scores").format_index(heading, axis="columns", escape="html")
        styler.set_td_classes(pd.DataFrame("model", cells.index, cells.columns.intersection(own)))
        yield _named(*map(str, key)), styler.to_html()


def _styled(cells: pd.DataFrame, kind: str) -> Styler:
    return Styler(cells, table_attributes=f'class="{kind}"', cell_ids=False).format_index(escape="html")


def _named(*parts: str) -> str:
    return " · ".join(filter(None, parts))

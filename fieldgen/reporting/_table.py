"""The table of an evaluation, which scores.csv holds: one row a score, for each split and each task."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy, SeriesGroupBy
from scipy.special import stdtrit

from fieldgen.evaluation import Comparison
from fieldgen.evaluation.baselines import BASELINES
from fieldgen.evaluation.labels import CONTROLS, MINUS, title
from fieldgen.reporting.amounts import amounts

_KEYS = ["scope", "split", "task", "channel", "generator", "score"]
_COLUMNS = [*_KEYS, "value", "std", "count", "low", "high", "error", "dof", "units"]
ENSEMBLE_SCORES = {
    "crps": "CRPS",
    "ensemble_mean_error": "Error of the mean",
    "spread_over_error": "Spread over error",
    "coverage": "Coverage",
}
AHEAD = "crps_lead_"
"""With a number of steps, it names the CRPS of forecasts."""
_TITLES = {"generated": "Model", "floor": "True fields (floor)", "context": "The context alone"}
_TITLES |= {"kriging": "Kriging", **ENSEMBLE_SCORES}


class Estimate(NamedTuple):
    """A score, its standard error and the degrees of freedom of that, its 95% interval, and any units."""

    value: float = np.nan
    error: float = np.nan
    dof: float = np.nan
    low: float = np.nan
    high: float = np.nan
    units: str = ""


Estimates = dict[str, dict[str, Estimate]]
"""By score, then by generator. A generator whose score is missing is left out."""


def heading(name: str) -> str:
    """What a report calls a score, a generator or a paired difference."""
    if name.startswith(AHEAD):
        return f"CRPS at lead {name.removeprefix(AHEAD)}"
    return MINUS.join(_TITLES.get(part) or title(part) for part in name.split(MINUS))


def control_name(control: str, generator: str) -> str:
    """What the table calls a generator's samples from another context."""
    return control if generator == "generated" else f"{generator}: {control}"


def is_control(name: str) -> bool:
    """Whether a name is one of `control_name`."""
    return name.rpartition(": ")[2] in CONTROLS


def judged_generators(table: pd.DataFrame) -> list[str]:
    """The generators that are on trial, the first being the one that the others are paired with.

    Of ensembles with a truth only the first is, and the others are its baselines.
    """
    names = [name for name in table["generator"].unique() if name not in ("floor", *BASELINES)]
    names = [name for name in names if MINUS not in name and not is_control(name)]
    return names[:1] if table["score"].isin(ENSEMBLE_SCORES).any() else names


def rows_of(comparison: Comparison, comparisons: int = 1) -> pd.DataFrame:
    """A comparison's scores and amounts, with its channel axes joined into one `channel`, which may be empty.

    It is one of so many `comparisons` in a verdict.
    """
    rows = comparison.to_dataframe(errors=True)
    axes = list(rows.columns[: list(rows.columns).index("generator")])
    channels = [" ".join(map(str, labels)) for labels in rows[axes].to_numpy(object)]
    scores = rows.drop(columns=axes).assign(channel=channels)
    return pd.concat([scores, amounts(comparison, comparisons)], ignore_index=True)


def summarise(rows: pd.DataFrame) -> pd.DataFrame:
    """Means over each split's tasks and contexts, then over each task's contexts.

    An extreme is not averaged: it is that of the task and context where it goes farthest for its limit.
    """
    both = pd.concat([rows.assign(scope="split", task=""), rows.assign(scope="task")], ignore_index=True)
    values = both.groupby(_KEYS, sort=False)["value"]
    mean = _if_whole(values, "mean")
    table = pd.DataFrame({"value": mean, "std": values.std(), "count": values.size()})
    table = table.join([_errors(rows), both.groupby(_KEYS, sort=False)["units"].first()])
    farthest = both.dropna(subset="overshoot").sort_values("overshoot", ascending=False, kind="stable")
    table.update(farthest.drop_duplicates(_KEYS).set_index(_KEYS)[["value", "dof"]])
    table = table.reset_index()
    width = stdtrit(table["dof"], 0.975) * table["error"]
    least = np.where(table["generator"].str.contains(MINUS), -np.inf, 0)
    most = np.where(table["score"].str.endswith("copy_rate"), 1, np.inf)
    table["low"], table["high"] = (np.clip(table["value"] + side * width, least, most) for side in (-1, 1))
    table = pd.concat([table, *_melr_ratios(table)])
    order = table.groupby(_KEYS[:4], sort=False).ngroup().to_numpy()
    return table.iloc[np.argsort(order, kind="stable")].reset_index(drop=True)[_COLUMNS]


def as_one_set(rows: pd.DataFrame) -> pd.DataFrame:
    """The table of rows that belong to no split and no task."""
    table = summarise(rows.assign(split="", task=""))
    return table[table["scope"] == "split"].reset_index(drop=True)


def _if_whole(groups: DataFrameGroupBy | SeriesGroupBy, statistic: str) -> pd.DataFrame | pd.Series:
    """A score that is missing for one task is missing for its split: a mean of the rest would flatter."""
    return groups.agg(statistic).where(groups.count().eq(groups.size(), axis=0))


def _errors(rows: pd.DataFrame) -> pd.DataFrame:
    """Tasks are independent. A task's contexts share its reference, so they are taken to err together."""
    tasks = _if_whole(rows.assign(scope="task").groupby(_KEYS, sort=False)[["error", "dof"]], "mean")
    parts = pd.DataFrame({"variance": tasks["error"] ** 2, "weight": tasks["error"] ** 4 / tasks["dof"]})
    parts = parts.assign(dof=tasks["dof"], tasks=1).reset_index().assign(scope="split", task="")
    sums = _if_whole(parts.groupby(_KEYS, sort=False), "sum")
    dof = (sums["variance"] ** 2 / sums["weight"]).fillna(sums["dof"])  # Welch and Satterthwaite
    return pd.concat([pd.DataFrame({"error": np.sqrt(sums["variance"]) / sums["tasks"], "dof": dof}), tasks])


def _melr_ratios(table: pd.DataFrame) -> list[pd.DataFrame]:
    """Each generator's MELR with the wrong context, over that with the right one."""
    spectral, ratios = table[table["score"] == "melr"].set_index(_KEYS[:4]), []
    for name in judged_generators(table):
        control = control_name("wrong_context", name)
        right, wrong = (spectral[spectral["generator"] == each] for each in (name, control))
        if len(wrong):
            ratio = wrong["value"] / right["value"].reindex(wrong.index)
            ratios.append(wrong[["generator", "count"]].assign(score="melr_ratio", value=ratio).reset_index())
    return ratios


def grouped_estimates(table: pd.DataFrame) -> dict[str, Estimates]:
    """The estimates of each channel of each split. A table without errors is taken as exact."""
    blank = {"task": "", "error": 0.0, "dof": np.inf, "low": np.nan, "high": np.nan, "units": ""}
    table = table.assign(**{name: value for name, value in blank.items() if name not in table})
    groups: dict[str, Estimates] = {}
    rows = table[table["scope"] == "split"].fillna(dict.fromkeys([*_KEYS, "units"], ""))
    estimates = map(Estimate._make, rows[list(Estimate._fields)].to_numpy())
    for (_, *place, generator, score), estimate in zip(rows[_KEYS].to_numpy(), estimates, strict=True):
        found = groups.setdefault(" · ".join(filter(None, map(str, place))), {}).setdefault(score, {})
        if not np.isnan(estimate.value):
            found[generator] = estimate
    return groups


def shown(score: str, value: float) -> str:
    """A score as people read it."""
    if np.isnan(value):
        return "n/a"
    if score.endswith("copy_rate"):
        return f"{value:.1%}"
    if score.endswith("_ratio"):
        return f"{value:.1f}×"
    return f"{value:.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def shown_amount(value: float, spread: float, sign: str = "") -> str:
    """A value in the fields' units, to the third figure of their spread."""
    if not np.isfinite(value):
        return ""
    decimals = 2 - int(np.floor(np.log10(spread))) if 0 < spread < np.inf else 12
    rounded = round(value, decimals)
    return f"{rounded:{sign}.12g}" if rounded else "0"

"""The table of an evaluation, which scores.csv holds: one row a score, for each split and each task."""

import numpy as np
import pandas as pd

SCORES = {
    "melr_weighted": "Weighted MELR",
    "melr": "Unweighted MELR",
    "jsd": "JSD",
    "w2": "W2",
    "fid": "FID",
    "tail_error": "Tail error",
    "flatness_error": "Flatness error",
    "flux_error": "Flux error",
    "diversity": "Diversity",
    "novelty": "Novelty",
    "copy_rate": "Copy rate",
}
_COLUMNS = ["scope", "split", "task", "channel", "generator", "score", "value", "std", "count"]


def summarise(rows: pd.DataFrame) -> pd.DataFrame:
    """Means over each split's tasks and contexts, then over each task's contexts."""
    both = pd.concat([rows.assign(scope="split", task=""), rows.assign(scope="task")])
    values = both.groupby(_COLUMNS[:6], sort=False)["value"]
    # A score that is missing for one task is missing for its split: a mean of the rest would flatter.
    mean = values.mean().where(values.count() == values.size())
    table = pd.DataFrame({"value": mean, "std": values.std(), "count": values.size()}).reset_index()

    keys, spectral = _COLUMNS[:4], table[table["score"] == "melr"]
    right, wrong = (
        spectral[spectral["generator"] == name].set_index(keys) for name in ("generated", "wrong_context")
    )
    ratios = wrong.assign(
        score="melr_ratio", std=np.nan, value=wrong["value"] / right["value"].reindex(wrong.index)
    )
    table = pd.concat([table, ratios.reset_index()]) if len(ratios) else table
    order = table.groupby(keys, sort=False).ngroup().to_numpy()
    return table.iloc[np.argsort(order, kind="stable")].reset_index(drop=True)[_COLUMNS]


def split_scores(table: pd.DataFrame) -> dict[str, pd.Series]:
    """For each split and channel, the values by (score, generator)."""
    groups = table[table["scope"] == "split"].groupby(["split", "channel"], sort=False)
    return {
        " · ".join(filter(None, key)): rows.set_index(["score", "generator"])["value"] for key, rows in groups
    }


def shown(score: str, value: float, digits: int = 3) -> str:
    """A score as people read it."""
    if np.isnan(value):
        return "n/a"
    if score == "copy_rate":
        return f"{value:.1%}"
    if score.endswith("_ratio"):
        return f"{value:.1f}×"
    return f"{value:.0f}" if value >= 10 ** (digits - 1) - 0.05 else f"{value:#.{digits}g}"

"""The tables of the climate benchmark, from rows of scores by region, size, generator and variable."""

from typing import NamedTuple

import pandas as pd
from _climate_scores import AIDED, COPIED, FITTED, FLOOR, MODEL, TUNED

JUDGED_SIZE = 32
BEST = "Best baseline"
BASELINES = [name + aid for name in FITTED for aid in ("", AIDED)]
ORDER = [MODEL, TUNED, FLOOR, COPIED, *BASELINES]
ROUGH, SMOOTH = ("tp", "u10", "v10"), ("t2m", "msl")
TITLES = {
    "texture_error": "Texture",
    "melr": "MELR",
    "jsd": "JSD",
    "correlation_error": "Correlation of places",
    "cross_correlation_error": "Correlation of channels",
    "dry_fraction_error": "Dry fraction",
    "wettest_error": "98th percentile",
    "novelty": "Novelty",
    "copy_rate": "Copy rate",
}


class Target(NamedTuple):
    title: str
    score: str
    most: float
    over: str | None = None
    """The generator by whose score the model's is divided."""
    variables: tuple[str, ...] = ROUGH + SMOOTH
    generator: str = MODEL
    least: float = 0


TARGETS = (
    Target("Texture over the best baseline's", "texture_error", 0.7, BEST, ROUGH),
    Target("The same, tuned", "texture_error", 0.5, BEST, ROUGH, TUNED),
    Target("The same, for temperature and pressure", "texture_error", 1.1, BEST, SMOOTH),
    Target("MELR over the best baseline's †", "melr", 1.1, BEST),
    Target("JSD over the best baseline's († for rain)", "jsd", 1.1, BEST),
    Target("Correlation error between places, over the copied context's", "correlation_error", 1.15, COPIED),
    Target("The same, between channels", "cross_correlation_error", 1.15, COPIED),
    Target("Error of the dry fraction †", "dry_fraction_error", 0.04, variables=("tp",)),
    Target("Relative error of the regional mean's 98th percentile", "wettest_error", 0.25, variables=("tp",)),
    Target("Novelty", "novelty", 1.4, least=0.7),
    Target("Copy rate", "copy_rate", 0),
)


def means(scores, score, by=("split", "variable", "size")):
    """A score's mean over regions, with a column for each generator and one for the best baseline."""
    found = scores.groupby([*by, "generator"], sort=False)[score].mean().unstack(sort=False)
    counts = scores.groupby([*by, "generator"], sort=False).size().unstack(sort=False)
    # Only some regions of temperature are tuned, and a mean over those does not compare with the others.
    found = found.where(counts.eq(counts[FLOOR], axis=0)).reindex(columns=ORDER)
    return found.assign(**{BEST: found[BASELINES].min(axis=1)})


def judged(scores):
    return scores[scores["size"] == JUDGED_SIZE]


def targets(scores):
    """A row for each target, and a column for each variable of each split."""
    rows = []
    for target in (each for each in TARGETS if each.score in scores):
        found = means(judged(scores), target.score, ("split", "variable"))
        found = found.div(found[target.over], axis=0) if target.over else found
        limit = f"{target.least} to {target.most}" if target.least else f"≤ {target.most}"
        rows.append({"Measure": target.title, "Target": limit})
        for (split, variable), own in found.iterrows():
            value, cell = own[target.generator], ""
            if variable in target.variables and pd.notna(value):
                bold = "" if target.least <= value <= target.most else "**"
                cell = f"{bold}{value:.3g}{bold} ({own[FLOOR]:.2g})"
            rows[-1][f"{variable}, {split}"] = cell
    return pd.DataFrame(rows)


def by_size(scores):
    found = means(scores, "texture_error")[[MODEL, TUNED, BEST, COPIED, FLOOR]].reset_index()
    found = pd.concat(
        part.sort_values("size") for _, part in found.groupby(["split", "variable"], sort=False)
    )
    return _titled(found)


def by_region(scores):
    found = means(judged(scores), "texture_error", ("region", "variable"))
    return _titled(found[[MODEL, TUNED, BEST, COPIED, FLOOR]].reset_index())


def in_full(scores):
    names, by = [name for name in TITLES if name in scores], ("split", "variable")
    found = pd.DataFrame({name: means(judged(scores), name, by)[ORDER].stack() for name in names})
    return _titled(found.dropna(how="all").reset_index())


def _titled(table):
    return table.rename(columns=lambda name: TITLES.get(name, name[0].upper() + name[1:]))

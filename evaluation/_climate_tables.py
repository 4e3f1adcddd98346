"""The tables of the climate benchmark, from rows of scores by region, size, generator and variable."""

import pandas as pd
from _climate_scores import AIDED, COPIED, FITTED, FLOOR, MODEL, TUNED

JUDGED_SIZE = 32
BEST = "Best baseline"
BASELINES = [name + aid for name in FITTED for aid in ("", AIDED)]
ORDER = [MODEL, TUNED, FLOOR, COPIED, *BASELINES]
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
HEADLINES = {
    "Texture over the best baseline's": ("texture_error", BEST),
    "MELR over the best baseline's †": ("melr", BEST),
    "JSD over the best baseline's († for rain)": ("jsd", BEST),
    "Correlation error between places, over the copied context's": ("correlation_error", COPIED),
    "The same, between channels": ("cross_correlation_error", COPIED),
    "Error of the dry fraction †": ("dry_fraction_error", None),
    "Relative error of the regional mean's 98th percentile": ("wettest_error", None),
    "Novelty": ("novelty", None),
    "Copy rate": ("copy_rate", None),
}
"""Each one's score, and the generator by whose score the model's is divided."""


def means(scores, score, by=("split", "variable", "size")):
    """A score's mean over regions, with a column for each generator and one for the best baseline."""
    found = scores.groupby([*by, "generator"], sort=False)[score].mean().unstack(sort=False)
    counts = scores.groupby([*by, "generator"], sort=False).size().unstack(sort=False)
    # Only some regions of temperature are tuned, and a mean over those does not compare with the others.
    found = found.where(counts.eq(counts[FLOOR], axis=0)).reindex(columns=ORDER)
    return found.assign(**{BEST: found[BASELINES].min(axis=1)})


def judged(scores):
    return scores[scores["size"] == JUDGED_SIZE]


def headlines(scores):
    """A row for each headline, and a column for each variable of each split."""
    rows = []
    for title, (score, over) in HEADLINES.items():
        if score in scores:
            found = means(judged(scores), score, ("split", "variable")).dropna(subset=MODEL)
            found = found.div(found[over], axis=0) if over else found
            cells = {
                f"{variable}, {split}": f"{own[MODEL]:.3g} ({own[FLOOR]:.2g})"
                for (split, variable), own in found.iterrows()
            }
            rows.append({"Measure": title} | cells)
    return pd.DataFrame(rows).fillna("")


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
    return table.dropna(axis=1, how="all").rename(
        columns=lambda name: TITLES.get(name, name[0].upper() + name[1:])
    )

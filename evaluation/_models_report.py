"""The tables and verdicts of models_table.py."""

import numpy as np
import pandas as pd
from _claims import is_turbulence, verdict_over_pairs, verdict_over_seeds

from fieldgen.reporting.protocol import choose_tasks

OURS, IN_CONTEXT = "readout", ("icl", "cond", "sno")
AIDED, UNAIDED = "+aids", "-aids"
BASELINES = {
    "floor": "true fields",
    "copy": "context, copied",
    "gaussian": "Gaussian",
    "aided": f"Gaussian{AIDED}",
}
SCORES = {
    "melr_weighted": "weighted MELR",
    "melr": "MELR",
    "jsd": "JSD",
    "w2": "W2",
    "flux_error": "flux error",
    "texture_error": "texture error",
    "copy_rate": "copy rate",
}
TWINS = ("ω", "−ω", "Gaussian")


def by_case(rows: pd.DataFrame) -> pd.DataFrame:
    """Scores by (split, model, task, context, seed). Every run has the same baselines."""
    first = rows[(rows["model"] == rows["model"].iloc[0]) & (rows["seed"] == 0)]
    baselines = pd.concat(first[first["generator"] == name] for name in BASELINES)
    baselines = baselines.assign(model="*" + baselines["generator"].map(BASELINES) + "*")
    both = pd.concat([baselines, rows[rows["generator"] == "generated"]])
    means = both.groupby(["split", "model", "task", "context", "seed", "score"], sort=False)["value"].mean()
    table = means.unstack(sort=False)
    return table[[name for name in SCORES if name in table]]


def mean_table(scores: pd.DataFrame) -> pd.DataFrame:
    """Means over tasks, with two standard errors from the scatter between each task's contexts."""
    cases = scores.groupby(["model", "task", "context"], sort=False).mean()
    tasks = cases.groupby(["model", "task"], sort=False)
    means = tasks.mean().groupby("model", sort=False).mean()
    variances = tasks.sem().pow(2).groupby("model", sort=False)
    margins = 2 * (variances.mean() / variances.count()) ** 0.5
    cells = means.map("{:.3g}".format) + " ± " + margins.map("{:.2g}".format)
    return cells.assign(copy_rate=means["copy_rate"]).rename(columns=SCORES).reset_index()


def ranking(scores: pd.DataFrame, rivals: list[str]) -> pd.DataFrame:
    """Our error over that of whichever rival has the lowest mean, for each split and score."""

    def cell(errors: pd.Series) -> str:
        best = errors.groupby("model").mean()[rivals].idxmin()
        ours, theirs = (errors.xs(name, level="model").unstack("seed") for name in (OURS, best))
        over_cases = verdict_over_pairs(ours.mean(axis=1), theirs.mean(axis=1))
        over_seeds = verdict_over_seeds(ours.mean(), theirs.mean())
        noise = ", within the noise" * (over_cases.startswith("undecided") or over_cases != over_seeds)
        return f"{ours.mean(axis=None) / theirs.mean(axis=None):.2f} of {best}{noise}"

    table = scores.drop(columns="copy_rate").groupby("split", sort=False).agg(cell)
    return table.rename(columns=SCORES).reset_index()


def seed_table(scores: pd.DataFrame) -> pd.DataFrame:
    """Each run's means, for the models that were trained more than once."""
    means = scores.drop(columns="copy_rate").groupby(["model", "seed"], sort=False).mean()
    table = means.rename(columns=SCORES).reset_index()
    return table[table["model"].duplicated(keep=False)]


def cost_table(rows: pd.DataFrame) -> pd.DataFrame:
    costs = rows.groupby("model", sort=False)[
        ["parameters", "training steps", "training minutes", "ms a sample"]
    ]
    return costs.mean().round(1).astype({"parameters": int, "training steps": int}).reset_index()


def verdict(claimed, *rivals) -> str:
    """Whether `claimed` is the lowest. Each argument holds errors on the same tasks."""
    if all((claimed < rival).all() for rival in rivals):
        return "held"
    return "did not hold" if any((rival < claimed).all() for rival in rivals) else "undecided"


def verdicts(scores: pd.DataFrame, turbulence: bool, suffix: str) -> pd.DataFrame:
    """On turbulence the paper names a winner for two scores. On ERA5 it says that ICL DM leads on most."""
    rows, names = [], [name + suffix for name in IN_CONTEXT]
    for split, table in scores.groupby("split", sort=False):
        for name in ("melr_weighted", "jsd") if turbulence else ("melr_weighted", "melr", "jsd", "w2"):
            errors = {
                model: table[name].xs(model, level="model").groupby("task").mean().to_numpy()
                for model in names
            }
            claimed = names[turbulence and (split, name) == ("ood_high", "melr_weighted")]
            rows.append(
                {
                    "split": split,
                    "score": SCORES[name],
                    "lowest in the paper": claimed,
                    "lowest mean here": names[np.argmin([values.mean() for values in errors.values()])],
                    "verdict": verdict(errors.pop(claimed), *errors.values()),
                }
            )
    return pd.DataFrame(rows)


def conclusion(table: pd.DataFrame, turbulence: bool) -> str:
    held, failed = ((table["verdict"] == word).sum() for word in ("held", "did not hold"))
    if turbulence:
        claim, holds, fails = "the paper's ranking on every split", held == len(table), failed > 0
    else:
        claim, holds, fails = (
            "that ICL DM leads on most scores",
            2 * held > len(table),
            2 * failed >= len(table),
        )
    return (
        f"The claim, {claim}, **{'held' if holds else 'did not hold' if fails else 'is undecided'}**: "
        f"of {len(table)} comparisons {held} held and {failed} did not. One holds if the paper's winner is "
        "the lowest on every task of the split, and fails if one rival is lower on every task."
    )


def introduction(names, family, size) -> list[str]:
    tasks = choose_tasks(family, None)
    parts = [
        f"Each model was trained for {size.minutes:g} minutes of {size.clock.replace('cpu', 'CPU')} "
        f"time. Sampling is timed by the same clock. Each task gets {size.samples} samples from each of "
        f"{size.contexts} contexts of {size.context} fields, scored against "
        f"{tasks[0].reference.sizes['sample']} references. "
        "Every row has the same contexts and references, and the baselines, in italics, have as many fields "
        "as the samples. Figures are means over tasks, ± two standard errors over contexts. "
        "Lower is better.",
    ]
    notes = {
        "icl": f"The U-Net of `icl`, `cond` and `sno` has widths {', '.join(map(str, size.widths))}, "
        "where the paper's has 64, 128, 256, 512. They get our episodes, "
        "symmetries, optimiser and averaged weights. Each model has its own default learning rate.",
        "shipped": "`shipped` was trained on other tasks, with far more computing, and not on this family. "
        "`untrained` is our design with its first weights.",
        AIDED: f"A row with `{AIDED}` has the same weights, sampled in whitened coordinates with the aids "
        "of `whitened`. Its network was not trained on whitened fields. "
        + (
            "The aids are the prior over spectra, the guidance and the drift correction. Measuring that "
            "drift is not charged to its budget, though `whitened` pays for its own."
            if family.periodic
            else "On a region one aid is the drift correction, which holds the spectrum near the context's. "
            "So the MELR of these rows is low by construction. Where fields are dated, they also take the "
            "context's annual cycle and trend, as our model does. The Gaussian has a simpler cycle of its "
            "own, or with that mark the very same."
        ),
        UNAIDED: f"`whitened{UNAIDED}` has the weights of `whitened`, with no guidance or drift correction.",
        "-paper": f"A row with `-paper` has the paper's recipe and {size.sde_steps} Euler–Maruyama steps.",
        OURS: "`readout` is our design, trained from nothing. Its sampler holds the spectrum near the "
        "context's, so its MELR says little about its network. "
        "It also holds some correlations that bear on flux and texture.",
    }
    return parts + [note for end, note in notes.items() if any(name.endswith(end) for name in names)]


def report(rows: pd.DataFrame, family, size) -> list:
    scores, names, turbulence = by_case(rows), list(rows["model"].unique()), is_turbulence(family)
    parts: list = introduction(names, family, size)
    if len(scores.index.unique("split")) > 1:
        parts += ["## All unseen tasks", mean_table(scores)]
    for split, table in scores.groupby("split", sort=False):
        parts += [f"## {split}: {len(table.index.unique('task'))} tasks", mean_table(table)]
    if len(seeds := seed_table(scores)):
        parts += [
            "## Seeds",
            "These rows were trained more than once, and their figures elsewhere are means over the seeds. "
            "Any other row has one seed. A ranking below is within the noise if the seeds overlap, or if "
            "the gap is under two standard errors.",
            seeds,
        ]
    else:
        parts.append(
            "Each model has one seed. A ranking is within the noise if the gap is under two standard errors."
        )
    rivals = [name for name in names if name.removesuffix(AIDED) in IN_CONTEXT]
    gaussians = [name for name in scores.index.unique("model") if name.startswith("*Gaussian")]
    for title, others in {"the best rival's": rivals, "the Gaussian's": gaussians}.items():
        if OURS in names and others:
            parts += [f"## Our error over {title}", ranking(scores, others)]
    if turbulence:
        parts += [
            "## The twin test",
            "The context is one unseen flow ω, its negative, or a Gaussian with its spectrum. Each figure is "
            "the samples' enstrophy flux as a share of the flow's. A model that follows its context gives 1, "
            "−1 and 0, and one that reads only the spectrum gives one answer for all three.",
            rows.groupby("model", sort=False)[list(TWINS)].mean().round(2).reset_index(),
        ]
    parts += ["## Cost", cost_table(rows)]
    if "sde" in rows:
        parts.append(
            f"With {size.sde_steps} Euler–Maruyama steps, as in its authors' code, `icl` takes "
            f"{rows['sde'].mean():,.0f} ms a sample."
        )
    for suffix, title in {"": "", AIDED: ", with the aids", "-paper": ", under its recipe"}.items():
        if {name + suffix for name in IN_CONTEXT} <= set(names):
            claims = verdicts(scores, turbulence, suffix)
            parts += [f"## The in-context paper's claims{title}", conclusion(claims, turbulence), claims]
    return parts

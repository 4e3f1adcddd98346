"""Every model on one family at equal training time, beside the baselines, and the in-context paper's claims.

    python evaluation/models_table.py --family out/navier_stokes.zarr

Repeat the command to resume. To share the work, give each process its own `--only NAMES`, then run
the plain command to write the table. Training is timed, so give each process a quiet core.
"""

from dataclasses import dataclass, field
from functools import partial

import pandas as pd
from _claims import (
    add_family,
    finished_run,
    is_turbulence,
    middle_task,
    result_name,
    sized_parser,
    verdict_over_seeds,
)
from _results import publish
from _scores import Watched, kept_table, score_tasks, trial_of

from fieldgen.datasets import open_family
from fieldgen.models.registry import MODELS
from fieldgen.reporting.protocol import SEEN_SPLITS

IN_CONTEXT = ("icl", "cond", "sno")
BASELINES = {"floor": "true fields", "copy": "context, copied", "gaussian": "Gaussian noise"}
SCORES = {
    "melr_weighted": "weighted MELR",
    "melr": "MELR",
    "jsd": "JSD",
    "w2": "W2",
    "flux_error": "flux error",
    "copy_rate": "copy rate",
}


@dataclass(frozen=True)
class Size:
    minutes: float
    seeds: int
    context: int
    samples: int
    sde_steps: int
    widths: tuple[int, ...]
    """Of the papers' U-Net."""
    embedding: int
    every_task: bool = False
    transformer: dict = field(default_factory=dict)


SIZES = {
    "smoke": Size(0.002, 1, 4, 4, 40, (8,), 8, transformer={"widths": [16], "depth": 1}),
    "cpu": Size(1, 3, 32, 128, 100, (16, 32, 64), 64),
    "full": Size(120, 3, 100, 256, 1000, (64, 128, 256, 512), 256, True, {"widths": [384], "depth": 12}),
}


def entries(size: Size) -> dict[str, tuple[str, dict, int]]:
    """Each row's model, settings and number of seeds."""
    unet = {"widths": size.widths, "embedding": size.embedding}
    rows = {name: (name, {}, 1) for name in MODELS if not name.endswith("-paper")}
    rows["whitened"] = ("whitened", {}, size.seeds)
    rows |= {name: (name, unet, size.seeds) for name in IN_CONTEXT}
    rows |= {name: (name, size.transformer, 1) for name in ("aot-mssa", "aot-mhsa", "rt")}
    rows["icl-sub-vp"] = ("icl", {**unet, "recipe": "paper"}, 1)
    paper = IN_CONTEXT if size.every_task else ("icl",)
    return rows | {
        f"{name}-paper": (f"{name}-paper", unet, size.seeds if size.every_task else 1) for name in paper
    }


def scored_tasks(family, size: Size) -> list:
    splits = [split for split in family.splits if split not in SEEN_SPLITS]
    if size.every_task:
        return [task for split in splits for task in family.split(split)]
    return [middle_task(family, split) for split in splits]


def score(run, family, size: Size, uses_sde: bool) -> pd.DataFrame:
    """Every run gets the same contexts, noise and references."""
    generator = Watched(run)
    trial = trial_of(size.context, size.samples, steps=size.sde_steps if uses_sde else None)
    table, facts = score_tasks(generator, family, scored_tasks(family, size), trial), generator.describe()
    return table.assign(
        milliseconds=generator.milliseconds, parameters=facts["parameters"], steps=facts["training steps"]
    )


def measure(family, size: Size, names, work) -> pd.DataFrame:
    tables = []
    for name, (model, settings, seeds) in entries(size).items():
        for seed in range(seeds if name in names else 0):
            print(f"{name}, seed {seed}", flush=True)
            options = {"model": model, "settings": settings, "minutes": size.minutes, "seed": seed}
            run = finished_run(family, work / f"{name}-{seed}", **options)
            uses_sde = {**MODELS[model].settings, **settings}.get("recipe") == "paper"
            table = kept_table(work / f"{name}-{seed}.csv", partial(score, run, family, size, uses_sde))
            tables.append(table.assign(model=name, seed=seed))
    return pd.concat(tables, ignore_index=True)


def by_seed(rows: pd.DataFrame) -> pd.DataFrame:
    """Scores by (split, model, seed), with the baselines as models. They are the same in every run."""
    first = rows[(rows["model"] == rows["model"].iloc[0]) & (rows["seed"] == 0)]
    baselines = first[first["generator"].isin(BASELINES)]
    baselines = baselines.assign(model="*" + baselines["generator"].map(BASELINES) + "*")
    both = pd.concat([baselines, rows[rows["generator"] == "generated"]])
    table = both.groupby(["split", "model", "seed", "score"], sort=False)["value"].mean().unstack(sort=False)
    return table[[name for name in SCORES if name in table]]


def split_table(scores: pd.DataFrame) -> pd.DataFrame:
    def cell(values: pd.Series) -> str:
        return f"{values.mean():.3g}" + (f" ± {values.std():.2g}" if len(values) > 1 else "")

    return scores.groupby("model", sort=False).agg(cell).rename(columns=SCORES).reset_index()


def cost_table(rows: pd.DataFrame) -> pd.DataFrame:
    costs = rows.groupby("model", sort=False).agg(
        seeds=("seed", "nunique"),
        parameters=("parameters", "max"),
        steps=("steps", "mean"),
        milliseconds=("milliseconds", "median"),
    )
    costs["steps"] = costs["steps"].round().astype(int)
    return costs.rename(columns={"steps": "training steps", "milliseconds": "ms a sample"}).reset_index()


def verdicts(scores: pd.DataFrame, turbulence: bool, suffix: str) -> pd.DataFrame:
    """On turbulence the paper names a winner for two scores. On ERA5 it says that ICL DM leads on most."""
    rows, names = [], [name + suffix for name in IN_CONTEXT]
    for split, table in scores.groupby("split", sort=False):
        for name in ("melr_weighted", "jsd") if turbulence else ("melr_weighted", "melr", "jsd", "w2"):
            errors = {model: table.loc[split].loc[model, name].to_numpy() for model in names}
            claimed = names[turbulence and (split, name) == ("ood_high", "melr_weighted")]
            rows.append(
                {
                    "split": split,
                    "score": SCORES[name],
                    "lowest in the paper": claimed,
                    "lowest here": min(errors, key=lambda model, errors=errors: errors[model].mean()),
                    "verdict": verdict_over_seeds(errors.pop(claimed), *errors.values()),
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
        f"of {len(table)} comparisons {held} held, {failed} did not, and in the rest the seeds overlap."
    )


def report(rows: pd.DataFrame, family, size: Size) -> list:
    scores, tasks, turbulence = by_seed(rows), scored_tasks(family, size), is_turbulence(family)
    parts = [
        f"Each run trained for {size.minutes:g} min. Scores are for {size.samples} samples from "
        f"{size.context} context fields, against {tasks[0].reference.sizes['sample']} references; the three "
        "baselines, in italics, have as many fields as the samples. Lower is better, and ± is the standard "
        "deviation over training seeds.",
        f"The U-Net of `icl`, `cond` and `sno` has widths {', '.join(map(str, size.widths))}; the paper's "
        "has 64, 128, 256, 512. These three use the default's recipe and optimiser. `icl-sub-vp` has the "
        "paper's diffusion, and a name that ends in `-paper` has its optimiser and batch too; both take "
        f"{size.sde_steps} Euler–Maruyama steps, where the paper takes 1000. The rest use the multistep "
        "sampler.",
        "## Cost",
        cost_table(rows),
    ]
    for split, table in scores.groupby("split", sort=False):
        names = ", ".join(task.name for task in tasks if task.split == split)
        parts += [f"## {split}: {names}", split_table(table)]
    claims = verdicts(scores, turbulence, "-paper" if size.every_task else "")
    return [*parts, "## The in-context paper's claims", conclusion(claims, turbulence), claims]


def main() -> None:
    parser = sized_parser(__doc__)
    add_family(parser)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="run only these rows, and write no table")
    arguments = parser.parse_args()
    size, family = SIZES[arguments.size], open_family(arguments.family)
    if not set(arguments.only or ()) <= set(entries(size)):
        parser.error(f"--only takes: {', '.join(entries(size))}")
    work = arguments.work / "models_table" / f"{family.path.stem}-{arguments.size}"
    rows = measure(family, size, arguments.only or entries(size), work)
    if not arguments.only:
        name = result_name(
            "models_table" if is_turbulence(family) else f"models_{family.path.stem}", arguments.size
        )
        parts = report(rows, family, size)
        publish("Every model at equal training time", *parts, name=name, save=arguments.size != "smoke")


if __name__ == "__main__":
    main()

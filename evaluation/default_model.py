"""Train the default model on a Navier–Stokes family, and hold it against its targets.

The family, the run and the scores are kept under out/, so the script goes on where it stopped.
"""

import argparse
import json
import shutil
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from _claims import finished_run, kept_table, middle_task
from _results import ROOT, publish

import fieldgen
from fieldgen.datasets import build_navier_stokes, open_family
from fieldgen.evaluation import compare

SCORES = {
    "melr": "MELR",
    "melr_weighted": "weighted MELR",
    "jsd": "JSD",
    "flux_error": "flux error",
    "flatness": "flatness / true",
    "copy_rate": "copy rate",
}
GENERATORS = {"generated": "model", "floor": "true fields", "copy": "copied context", "gaussian": "Gaussian"}
FEW, USUAL = 4, 32
FEW_SPLITS = ("test", "ood_mid")
SMOKE = {
    "resolution": 16,
    "time": 0.5,
    "splits": {
        "train": {"viscosities": [0.03, 0.05], "pool": 8, "reference": 0},
        "test": {"viscosities": [0.04], "pool": USUAL, "reference": 8},
    },
}


def score(generator, task, size, repeat, samples):
    """The scores of one context, with a row for the model and one for each baseline."""
    context, started = task.context(size, repeat), time.perf_counter()
    generated = generator.sample(context, samples, seed=repeat)
    seconds = time.perf_counter() - started
    floor = task.context(min(samples, len(task.pool)), repeat)
    names = [name.replace("flatness", "flatness_error") for name in SCORES]
    options = {"floor": floor, "scores": names, "vorticity": True, "resamples": 0, "seed": repeat}
    result = compare(generated, task.load(task.reference), context, **options)
    flatness = result.curves["flatness"].sel(separation=1, drop=True).to_series()
    rows = result.scores.to_dataframe().assign(flatness=flatness / flatness["reference"])
    return rows.reset_index().assign(split=task.split, task=task.name, milliseconds=1e3 * seconds / samples)


def score_all(run, tasks, size, contexts, samples):
    """Means by split and generator. Each context's scores are saved beside the run."""
    generator, folder = fieldgen.load(run), run.with_name(f"{run.name}-scores")
    folder.mkdir(exist_ok=True)
    tables = []
    for task in tasks:
        for repeat in range(contexts):
            file = folder / f"{task.name}-{size}-{repeat}-{samples}.csv"
            tables.append(kept_table(file, partial(score, generator, task, size, repeat, samples)))
    return pd.concat(tables).groupby(["split", "generator"], sort=False).mean(numeric_only=True)


def variant(run, name, **settings):
    """The same weights, sampled with other settings."""
    copy = shutil.copytree(run, run.with_name(name), dirs_exist_ok=True)
    description = json.loads((run / "run.json").read_text())
    description["settings"] |= settings
    (copy / "run.json").write_text(json.dumps(description))
    return copy


def shown(means):
    return means[list(SCORES)].rename(index=GENERATORS, columns=SCORES).reset_index()


def targets(usual, few):
    model, floor, copy = (usual.xs(name, level="generator") for name in ("generated", "floor", "copy"))
    few_melr = few["melr"].unstack()
    measures = {
        "MELR / the floor's": (model["melr"] / floor["melr"], 1.5),
        "weighted MELR / the floor's": (model["melr_weighted"] / floor["melr_weighted"], 1.5),
        "flux error": (model["flux_error"], 0.2),
        "flatness at one pixel, relative error": ((model["flatness"] - 1).abs(), 0.07),
        "JSD / the copied context's": (model["jsd"] / copy["jsd"], 1.5),
        "copy rate": (model["copy_rate"], 0.01),
        f"MELR / the copied context's, from {FEW} fields": (few_melr["generated"] / few_melr["copy"], 0.7),
    }
    rows = [
        {
            "measure": name,
            "at most": bar,
            **values.reindex(model.index),
            "missed on": ", ".join(values.index[values > bar]),
        }
        for name, (values, bar) in measures.items()
    ]
    return pd.DataFrame(rows)


def solver_cost(family, work):
    """What the builder takes for an independent field, on the family's cheapest and dearest task."""
    costs = []
    for pick in (max, min):
        viscosity = pick(task.parameters["viscosity"] for task in family.tasks)
        spec = {"splits": {"train": {"viscosities": [viscosity], "pool": 256, "reference": 0}}}
        started = time.perf_counter()
        build_navier_stokes(work / "timed.zarr", spec=spec, workers=1, overwrite=True, progress=False)
        costs.append(f"{1e3 * (time.perf_counter() - started) / 256:.1f} ms at viscosity {viscosity:g}")
    return " and ".join(costs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spec", type=Path, help="a family's specification; by default the quick preset")
    parser.add_argument("--minutes", type=float, default=28, help="training time")
    parser.add_argument("--contexts", type=int, default=5, help="random contexts a task")
    parser.add_argument(
        "--smoke", type=Path, metavar="FOLDER", help="a tiny size, worked in FOLDER; saves nothing"
    )
    options = parser.parse_args()
    name = "default_model" + (f"_{options.spec.stem}" if options.spec else "")
    work, contexts, samples = (
        (options.smoke, 1, 8) if options.smoke else (ROOT / "out" / name, options.contexts, 256)
    )
    if not (work / "family.zarr").exists():
        build_navier_stokes(work / "family.zarr", spec=SMOKE if options.smoke else options.spec)
    family = open_family(work / "family.zarr")
    budget = {"steps": 2} if options.smoke else {"minutes": options.minutes}
    run = finished_run(family, work / "run", **budget)

    unseen = [task for task in family.tasks if task.split not in ("train", "validation")]
    usual = score_all(run, unseen, USUAL, contexts, samples)
    few = score_all(run, [task for task in unseen if task.split in FEW_SPLITS], FEW, contexts, samples)
    middle = [middle_task(family, split) for split in usual.index.unique("split")]
    runs = {"as trained": run, "neither": variant(run, "plain", drift="off", guidance=1)}
    ablation = pd.concat(
        {
            label: score_all(one, middle, USUAL, 1, samples).xs("generated", level=1)
            for label, one in runs.items()
        },
        names=["guidance and drift correction"],
    )
    facts = fieldgen.load(run).describe()
    cost = f"A generated field takes 16 network evaluations and {np.mean(usual['milliseconds']):.0f} ms."
    if not options.spec and not options.smoke:
        cost += f" The solver builds one in {solver_cost(family, work)}, with one worker."
    publish(
        "The default model",
        f"{facts['parameters']:,} parameters, trained for {facts['training minutes']} minutes "
        f"({facts['training steps']:,} steps, one seed). Each figure is a mean over a split's tasks and "
        f"{contexts} context(s) a task, with {samples} samples a context. No output is rescaled. {cost}",
        "## Targets",
        targets(usual, few),
        f"## From {USUAL} context fields",
        shown(usual),
        f"## From {FEW} context fields",
        shown(few),
        "## Without guidance and drift correction",
        "The same weights, on the middle task of each split and one context.",
        shown(ablation),
        name=name,
        save=not options.smoke,
    )


if __name__ == "__main__":
    main()

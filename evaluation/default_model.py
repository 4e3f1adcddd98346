"""Train the default model on a Navier–Stokes family, and hold it against its targets.

The family, the run and the scores are kept under out/, so the script goes on where it stopped.
"""

import json
import shutil
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
from _claims import finished_run, middle_task
from _results import ROOT, publish, study_parser
from _rival import SETTINGS, rival_run, validation_losses
from _scores import Watched, kept_table, score_tasks, trial_of

import fieldgen
from fieldgen.datasets import build_navier_stokes, open_family
from fieldgen.evaluation import flatness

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
MORE_CONTEXTS = 4
"""The error of a few copied fields varies widely with the draw, so it is averaged over more contexts."""
SMOKE = {
    "resolution": 16,
    "time": 0.5,
    "splits": {
        "train": {"viscosities": [0.03, 0.05], "pool": 8, "reference": 0},
        "validation": {"viscosities": [0.035], "pool": 8, "reference": 0},
        "test": {"viscosities": [0.04], "pool": USUAL, "reference": 8},
    },
}


@dataclass(frozen=True)
class Size:
    budget: dict
    contexts: int
    samples: int = 256
    tuning_steps: int = 400
    rival_samples: int = 80
    rival_steps: int = 1000


def score(run, family, tasks, trial):
    """The scores of `fieldgen evaluate`, and the samples' flatness at one pixel over the references'."""
    generator = Watched(run)
    table = score_tasks(generator, family, tasks, trial)
    rows = [
        (task.split, task.name, name, "flatness", sharpness(fields) / sharpness(task.load(task.reference)))
        for task in tasks
        for repeat in range(trial.contexts)
        for name, fields in {
            "generated": generator.samples(trial, task, repeat),
            "floor": trial.floor(task, repeat),
            "copy": trial.context(task, repeat),
        }.items()
    ]
    extra = pd.DataFrame(rows, columns=["split", "task", "generator", "score", "value"])
    return pd.concat([table, extra]).assign(milliseconds=generator.milliseconds)


def sharpness(fields):
    return flatness(fields, separations=[1], periodic=True).item()


def score_all(run, family, tasks, trial):
    """Means by split and generator. Each task's scores are saved beside the run."""
    folder = run.with_name(f"{run.name}-scores")
    folder.mkdir(exist_ok=True)
    settings = "-".join(map(str, trial.model_dump().values()))
    rows = pd.concat(
        kept_table(folder / f"{task.name}-{settings}.csv", partial(score, run, family, [task], trial))
        for task in tasks
    ).query("generator in @GENERATORS")
    means = rows.pivot_table("value", ["split", "generator"], "score", sort=False)
    return means.assign(milliseconds=rows["milliseconds"].median())


def variant(run, name, **settings):
    """The same weights, sampled with other settings."""
    copy = shutil.copytree(run, run.with_name(name), dirs_exist_ok=True)
    description = json.loads((run / "run.json").read_text())
    description["settings"] |= settings
    (copy / "run.json").write_text(json.dumps(description))
    return copy


def shown(means):
    return means[list(SCORES)].rename(index=GENERATORS, columns=SCORES).reset_index()


def rival(default, family, tasks, work, size):
    """Tune, train and score ICL DM. Returns the default's means over its, and a section of the results."""
    losses = validation_losses(family, work, size.tuning_steps)
    run = rival_run(family, work / "run", losses.idxmin(), **size.budget)
    theirs = score_all(run, family, tasks, trial_of(USUAL, size.rival_samples, steps=size.rival_steps))
    ours = score_all(default, family, tasks, trial_of(USUAL, size.rival_samples))
    tried = ", ".join(f"{loss:.3f} at {rate:g}" for rate, loss in losses.items())
    both = pd.concat(
        [
            theirs.query("generator == 'generated'").rename(index={"generated": "ICL DM"}),
            ours.query("generator in ('generated', 'floor')"),
        ]
    )
    return (ours / theirs).xs("generated", level="generator"), [
        "## ICL DM under the paper's recipe",
        f"{trained(run)}, with a U-Net of widths {SETTINGS['widths']} and {size.rival_steps} Euler–Maruyama "
        f"steps, which take {theirs['milliseconds'].max():,.0f} ms a field. "
        f"Its learning rate, {losses.idxmin():g}, had the lowest validation loss after "
        f"{size.tuning_steps} steps ({tried}); that search is not counted in its time.",
        f"Its samples are dear, so here both models give {size.rival_samples} for each task, from the same "
        f"context of {USUAL} fields. The true fields beside them are as few.",
        shown(both.loc[list(ours.index.unique("split"))]),
    ]


def trained(run):
    facts = fieldgen.load(run).describe()
    return (
        f"{facts['parameters']:,} parameters, trained for {facts['training minutes']} minutes "
        f"({facts['training steps']:,} steps, one seed)"
    )


def melr_over_copy(means):
    melr = means["melr"].unstack()
    return melr["generated"] / melr["copy"]


def targets(usual, few, over_icl=None):
    """Each MELR has two bars, of which it must pass one."""
    model, floor, copy = (usual.xs(name, level="generator") for name in ("generated", "floor", "copy"))

    def melr_bars(name):
        bars = {f"{SCORES[name]} / the floor's": (model[name] / floor[name], 1.5)}
        return bars if over_icl is None else bars | {"or / ICL DM's": (over_icl[name], 0.5)}

    rows = []
    for bars in (
        melr_bars("melr"),
        melr_bars("melr_weighted"),
        {"flux error": (model["flux_error"], 0.2)},
        {"flatness at one pixel, relative error": ((model["flatness"] - 1).abs(), 0.07)},
        {"JSD / the copied context's": (model["jsd"] / copy["jsd"], 1.5)},
        {"copy rate": (model["copy_rate"], 0.01)},
        {f"MELR / the copied context's, from {FEW} fields": (melr_over_copy(few), 0.7)},
    ):
        passed = pd.concat([values <= bar for values, bar in bars.values()], axis=1).any(axis=1)
        for name, (values, bar) in bars.items():
            rows.append({"measure": name, "at most": bar, **values.reindex(model.index), "missed on": ""})
        rows[-1]["missed on"] = ", ".join(passed.index[~passed]) or "none"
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
    parser = study_parser(__doc__)
    parser.add_argument("--spec", type=Path, help="a family's specification; by default the quick preset")
    parser.add_argument("--minutes", type=float, default=28, help="training time")
    parser.add_argument("--contexts", type=int, default=5, help="random contexts a task")
    parser.add_argument("--no-rival", action="store_true", help="leave out ICL DM, which takes 90 minutes")
    parser.add_argument(
        "--smoke", type=Path, metavar="FOLDER", help="a tiny size, worked in FOLDER; saves nothing"
    )
    options = parser.parse_args()
    name = "default_model" + (f"_{options.spec.stem}" if options.spec else "")
    work, size = ROOT / "out" / name, Size({"minutes": options.minutes}, options.contexts)
    if options.smoke:
        work, size = options.smoke, Size({"steps": 2}, 1, 8, tuning_steps=1, rival_samples=4, rival_steps=40)
    contexts, samples = size.contexts, size.samples
    if not (work / "family.zarr").exists():
        build_navier_stokes(work / "family.zarr", spec=SMOKE if options.smoke else options.spec)
    family = open_family(work / "family.zarr")
    run = finished_run(family, work / "run", model="whitened", **size.budget)

    unseen = [task for task in family.tasks if task.split not in ("train", "validation")]
    usual = score_all(run, family, unseen, trial_of(USUAL, samples, contexts))
    few_tasks = [task for task in unseen if task.split in FEW_SPLITS]
    few = score_all(run, family, few_tasks, trial_of(FEW, samples, MORE_CONTEXTS * contexts))
    middle = [middle_task(family, split) for split in usual.index.unique("split")]
    runs = {"as trained": run, "neither": variant(run, "plain", drift="off", guidance=1)}
    ablation = pd.concat(
        {
            label: score_all(one, family, middle, trial_of(USUAL, samples)).xs("generated", level=1)
            for label, one in runs.items()
        },
        names=["guidance and drift correction"],
    )
    icl, icl_section = (None, []) if options.no_rival else rival(run, family, unseen, work / "rival", size)
    cost = f"A generated field takes 16 network evaluations and {usual['milliseconds'].max():.0f} ms."
    if not options.spec and not options.smoke:
        cost += f" The solver builds one in {solver_cost(family, work)}, with one worker."
    publish(
        "The default model",
        f"{trained(run)}. Each figure is a mean over a split's tasks and "
        f"{contexts} context(s) a task, with {samples} samples a context. No output is rescaled. {cost}",
        "## Targets",
        targets(usual, few, icl),
        f"## From {USUAL} context fields",
        shown(usual),
        f"## From {FEW} context fields",
        f"Over {MORE_CONTEXTS * contexts} contexts a task, since so few fields vary widely.",
        shown(few),
        *icl_section,
        "## Without guidance and drift correction",
        "The same weights, on the middle task of each split and one context.",
        shown(ablation),
        name=name,
        save=not options.smoke,
    )


if __name__ == "__main__":
    main()

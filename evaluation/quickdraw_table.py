"""The default model, ICL DM, Cond DM and SNO on QuickDraw classes that they have and have not seen.

    python evaluation/quickdraw_table.py --source FOLDER --only shipped readout

At each K, all train for the same time. On a CPU that is CPU time, so set OMP_NUM_THREADS=1. Repeat the
command to resume. Without --source the drawings are downloaded.
"""

import shutil
import sys
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from _claims import finished_run, result_name, sized_parser
from _results import ROOT, publish, results_folder
from _scores import Watched, kept_table, part_with, score_tasks, trial_of
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from fieldgen.datasets import build_quickdraw, open_family
from fieldgen.models import load_model
from fieldgen.models.run_folder import SHIPPED
from fieldgen.reporting.fid import baselines, load_classifier

RIVALS = {"icl": "ICL DM", "cond": "Cond DM", "sno": "SNO"}
MODELS = {
    "shipped": "The shipped model",
    "readout": "The same, trained further",
    "whitened": "`whitened`",
    **RIVALS,
}
BASELINES = {"floor": "*true drawings*", "copy": "*context, copied*", "gaussian": "*Gaussian*"}
PICTURED = 4


@dataclass(frozen=True)
class Size:
    train_classes: tuple[int, ...]
    minutes: tuple[float, ...]
    """One for each K, or one for all."""
    tasks: int
    context: int
    samples: int
    widths: tuple[int, ...]
    embedding: int
    family: dict
    steps: int | None = None
    classifier_steps: int | None = None
    clock: str = "cpu"


SIZES = {
    "smoke": Size((1,), (0.002,), 1, 4, 4, (8,), 8, {"images": 12, "size": 16}, steps=2, classifier_steps=1),
    "cpu": Size(
        (5, 10, 100), (10, 10, 30), 10, 32, 128, (16, 32, 64), 64, {"images": 500}, classifier_steps=1000
    ),
    "full": Size(
        (5, 10, 100),
        (120,),
        10,
        100,
        700,
        (64, 128, 256, 512),
        256,
        {"size": 64, "strokes": True, "images": 2000},
        clock="wall",
    ),
}


def family_of(source, size: Size, train_classes: int, work: Path):
    """Whatever the number of training classes, the same classes come first among the held-out ones."""
    path = work / f"k{train_classes}.zarr"
    if not path.exists():
        build_quickdraw(source, path, train_classes=train_classes, progress=False, **size.family)
    return open_family(path)


def with_seen(family, count: int):
    """The family, with its first training classes in a split that is scored. Every K has those classes."""
    seen = {task.name for task in family.split("train")[:count]}
    tasks = (replace(task, split="seen") if task.name in seen else task for task in family.tasks)
    return replace(family, tasks=tuple(tasks))


def recognised(classifier, pictures, label: int) -> float:
    """The share of the pictures that the classifier puts in the class with this label."""
    head = classifier.network.head
    with torch.no_grad():
        odds = head(torch.from_numpy(classifier.features(pictures)).to(head.weight.device))
    return float((odds.argmax(1) == label).float().mean())


def score(run: Path, family, tasks, trial, classifier) -> pd.DataFrame:
    """Every run gets the same contexts, noise and references. Its first samples are kept for the picture."""
    generator = Watched(run)
    generator.run = None  # The seen classes are scored on purpose, so they must not be left out.
    table = score_tasks(generator, family, tasks, trial)
    unseen = [task for task in tasks if task.split == "test"]
    np.save(run.with_suffix(".npy"), [generator.samples(trial, task).values[:PICTURED] for task in unseen])
    rows = table.pivot(index=["split", "generator", "task"], columns="score", values="value").reset_index()
    labels, shares = list(part_with(family, tasks)), {}
    for task in tasks:
        # The classifier was trained on the pools, so the true drawings here are the references.
        sets = baselines(trial.context(task, 0), trial.samples, trial.seed_for("gaussian", task, 0))
        sets = {
            "gaussian": sets["gaussian"],
            "floor": task.reference,
            "generated": generator.samples(trial, task),
        }
        wrong = tasks[tasks.index(task) - 1]
        shares["control", task.name] = recognised(
            classifier, generator.samples(trial, wrong), labels.index(task.name)
        )
        shares |= {
            (name, task.name): recognised(classifier, one, labels.index(task.name))
            for name, one in sets.items()
        }
    rows["recognised"] = [
        shares.get(key, np.nan) for key in zip(rows["generator"], rows["task"], strict=True)
    ]
    rows["from the wrong class"] = [
        shares["control", task] if name == "generated" else np.nan
        for name, task in zip(rows["generator"], rows["task"], strict=True)
    ]
    rows = rows.assign(w2=rows["w2"] / 255, steps=generator.describe()["training steps"])
    return rows.rename(columns={"fid": "FID", "w2": "W2", "copy_rate": "copy rate"})


def draw(runs: dict[tuple[int, str], Path], names: list[str], path: Path) -> None:
    figure = Figure(figsize=(1.7 * len(names) + 1.6, 0.46 * len(runs) + 0.6), layout="constrained")
    panels = figure.subplots(len(runs), len(names), squeeze=False)
    for ((count, model), run), row in zip(runs.items(), panels, strict=True):
        for panel, pictures in zip(row, np.load(run.with_suffix(".npy")), strict=True):
            panel.imshow(
                np.hstack(pictures), "gray_r", vmin=0, vmax=255, origin="lower", interpolation="nearest"
            )
            panel.set(xticks=[], yticks=[])
        row[0].set_ylabel(f"{model}, K = {count}", rotation=0, ha="right", va="center", fontsize="small")
    for panel, name in zip(panels[0], names, strict=True):
        panel.set_title(name, fontsize="small")
    figure.supxlabel(
        "Generated by models trained on the Quick, Draw! Dataset (Google, CC BY 4.0)", fontsize="x-small"
    )
    figure.set_dpi(100)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("L").quantize(16).save(path, optimize=True)


def table(rows: pd.DataFrame) -> pd.DataFrame:
    def spread(values: pd.Series) -> str:
        return f"{values.mean():.3g}" + (f" ± {values.sem():.2g}" if len(values) > 1 else "")

    def steps(values: pd.Series) -> str:
        return "" if values.isna().all() else f"{values.max():,.0f}"

    def share(values: pd.Series) -> str:
        return "" if values.isna().all() else f"{values.mean():.1%}"

    columns = {
        "FID": spread,
        "recognised": share,
        "from the wrong class": share,
        "W2": spread,
        "copy rate": share,
        "steps": steps,
    }
    summary = rows.groupby(["K", "generator"], sort=False).agg(columns).reset_index()
    summary["generator"] = summary["generator"].map(MODELS | BASELINES)
    return summary.rename(columns={"steps": "training steps"})


def main() -> None:
    parser = sized_parser(__doc__)
    parser.add_argument("--source", help="a folder of QuickDraw's files")
    parser.add_argument("--work", type=Path, default=ROOT / "out", help="where runs and scores are kept")
    parser.add_argument("--prepare", action="store_true", help="stop after the families and the classifier")
    parser.add_argument("--train-classes", type=int, nargs="+", metavar="K")
    parser.add_argument("--minutes", type=float, nargs="+", help="of training: for each K, or one for all")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    arguments = parser.parse_args()
    size, work = SIZES[arguments.size], arguments.work / "quickdraw_table" / arguments.size
    size = replace(
        size, **{key: value for key in ("train_classes", "minutes") if (value := getattr(arguments, key))}
    )
    if len(size.minutes) not in (1, len(size.train_classes)):
        parser.error("Give --minutes once for each of --train-classes, or once for all.")
    minutes = dict(zip(size.train_classes, cycle(size.minutes)))
    families = {count: family_of(arguments.source, size, count, work) for count in size.train_classes}
    # Every run is scored on the largest family, which has the classes of all the others.
    largest = with_seen(families[max(families)], min(size.tasks, *families))
    unseen, seen = largest.split("test")[: size.tasks], largest.split("seen")
    tasks = [*unseen, *seen]
    scored = part_with(largest, tasks)
    classifier = load_classifier(scored, steps=size.classifier_steps)
    print(f"The classifier's accuracy is {classifier.accuracy:.1%}.", flush=True)
    if arguments.prepare:
        return
    names, rows = [task.name for task in unseen], []
    # The floor is drawn from the rest of the pool, and FID is fair only between sets of one size.
    size = replace(size, samples=min(size.samples, *(len(task.pool) - size.context for task in tasks)))
    trial = trial_of(size.context, size.samples, steps=size.steps)
    runs = {
        (0 if model == "shipped" else count, model): work / f"k{count}-{model}-{round(60 * minutes[count])}s"
        for model in arguments.only
        for count in families
    }
    for (count, model), run in runs.items():
        print(f"K = {count}, {model}", flush=True)
        settings = {"widths": size.widths, "embedding": size.embedding} if model in RIVALS else {}
        if model == "shipped":
            shutil.copytree(SHIPPED, run, dirs_exist_ok=True)
        else:
            options = {"model": model, "start_from": SHIPPED if model == "readout" else None}
            settings |= {"clock": size.clock}
            finished_run(families[count], run, **options, settings=settings, minutes=minutes[count])
        # The classifier, and so the FID, depends on the largest family.
        kept = (
            work / f"{model}-{load_model(run).started_from['checksum']}-on-k{max(families)}-{len(seen)}.csv"
        )
        means = kept_table(kept, partial(score, run, largest, tasks, trial, classifier))
        if not rows:  # The baselines are the same in every run.
            rows = [means[means["generator"] == name].assign(K="", steps=np.nan) for name in BASELINES]
        rows.append(means[means["generator"] == "generated"].assign(K=str(count), generator=model))
    name, saved = result_name("quickdraw_table", arguments.size), arguments.size != "smoke"
    draw(runs, names, (results_folder() if saved else work) / f"{name}.png")
    if arguments.source:  # The published command holds no path of this machine.
        sys.argv = [
            word.replace(arguments.source, "FOLDER") if at else word for at, word in enumerate(sys.argv)
        ]
    scores = pd.concat(rows, ignore_index=True)
    side = largest.tasks[0].fields.sizes["x"]
    budgets = ", ".join(f"{value:g} at K = {count}" for count, value in minutes.items())
    unet = (
        f" The U-Net of ICL DM, Cond DM and SNO has widths {', '.join(map(str, size.widths))}, and they use "
        "the default's recipe, optimiser and sampler."
    )
    publish(
        "QuickDraw",
        "The shipped model has seen no drawing. "
        f"Each other trained once on K classes, with {len(tasks[0].pool)} drawings of {side}×{side} a class. "
        f"Minutes of {size.clock.replace('cpu', 'CPU')} time: {budgets}. "
        f"Scores are for {size.samples} samples from {size.context} context drawings, against "
        f"{len(tasks[0].reference)} references. They are means, ± the standard error, over "
        "classes. Lower is better, but for the share that the classifier below recognises as their class. "
        "As a control, it is also shown samples whose context was of the wrong class. "
        "W2 is for pixels from 0 to 1, and rewards blur. The "
        "baselines, in italics, have as many drawings.",
        f"FID uses a ResNet-18 trained for {classifier.steps} steps on the pools of {len(scored)} classes, "
        f"with an accuracy of {classifier.accuracy:.1%} on their references. So these figures compare with "
        "each other, and not with the paper's." + (unet if RIVALS.keys() & arguments.only else ""),
        f"## Unseen classes: {', '.join(names)}",
        table(scores[scores["split"] == "test"]),
        f"## Seen classes: {', '.join(task.name for task in seen)}",
        "The models were trained on these contexts, and never on these references.",
        table(scores[scores["split"] == "seen"]),
        f"![The first samples of each model for each held-out class]({name}.png)",
        "The first samples of each run, not selected. Data: the Quick, Draw! Dataset, Google, CC BY 4.0.",
        name=name,
        save=saved,
    )


if __name__ == "__main__":
    main()

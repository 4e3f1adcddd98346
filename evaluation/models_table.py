"""Models on one family at equal training time, beside the baselines, and the in-context paper's claims.

    python evaluation/models_table.py --family out/navier_stokes.zarr

Repeat the command to resume. `--only NAMES` chooses the rows, so several processes can share the work.
On a CPU the budget is in CPU time: set OMP_NUM_THREADS=1, and a busy machine takes nothing from it.
"""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from _aids import with_aids, without_aids
from _claims import add_family, finished_run, is_turbulence, middle_task, result_name, sized_parser
from _results import publish
from _scores import kept_table, score_tasks, trial_of

import fieldgen
from fieldgen.datasets import open_family
from fieldgen.evaluation import enstrophy_flux
from fieldgen.evaluation.baselines import gaussian
from fieldgen.models.registry import MODELS
from fieldgen.reporting.protocol import choose_tasks
from fieldgen.training.settings import TrainingSettings

IN_CONTEXT = ("icl", "cond", "sno")
TRANSFORMERS = ("aot-mssa", "aot-mhsa", "rt")
AIDED, UNAIDED = "+aids", "-aids"
BASELINES = {"floor": "true fields", "copy": "context, copied", "gaussian": "Gaussian noise"}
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
TIMED_SDE_FIELDS = 32


@dataclass(frozen=True)
class Size:
    minutes: float
    clock: str
    seeds: int
    context: int
    samples: int
    sde_steps: int
    widths: tuple[int, ...]
    """Of the papers' U-Net."""
    embedding: int
    transformer: dict = field(default_factory=lambda: {"widths": [64], "depth": 4})


SIZES = {
    "smoke": Size(0.002, "cpu", 1, 4, 4, 40, (8,), 8, {"widths": [16], "depth": 1}),
    "cpu": Size(15, "cpu", 1, 32, 128, 500, (16, 32, 64), 64),
    "full": Size(120, "wall", 3, 100, 256, 500, (64, 128, 256, 512), 256, {"widths": [384], "depth": 12}),
}


def entries(size: Size) -> dict[str, tuple[str, dict]]:
    """Each row's model and settings. A row that adds or removes aids shares its run with the plain one."""
    unet = {"widths": size.widths, "embedding": size.embedding}
    rows = {"readout": ("readout", {})} | dict.fromkeys(["whitened", f"whitened{UNAIDED}"], ("whitened", {}))
    rows |= {name: (name, unet) for name in IN_CONTEXT}
    rows |= {name + AIDED: (name, unet) for name in IN_CONTEXT}
    rows |= {
        f"whitened-{name}": ("whitened", {"backbone": f"{name}-fine", **size.transformer})
        for name in TRANSFORMERS
    }
    rows |= {f"{name}-paper": (f"{name}-paper", unet) for name in IN_CONTEXT}
    others = [name for name in MODELS if name not in (*rows, "aided")]
    return rows | {name: (name, size.transformer if name in TRANSFORMERS else {}) for name in others}


def run_of(name: str, seed: int, family, size: Size, work: Path) -> Path:
    model, settings = entries(size)[name]
    plain, out = name.removesuffix(AIDED).removesuffix(UNAIDED), work / f"{name}-{seed}"
    options = {"settings": {**settings, "clock": size.clock}, "minutes": size.minutes, "seed": seed}
    run = finished_run(family, work / f"{plain}-{seed}", model=model, **options)
    if name == plain:
        return run
    return with_aids(run, family, out) if name.endswith(AIDED) else without_aids(run, out)


def flux_shares(generator, task, trial) -> dict[str, float]:
    """The twin test: the samples' flux as a share of the flow's, from three contexts with one spectrum."""
    context, true = trial.context(task, 0), enstrophy_flux(task.reference).values
    twins = context, -context, context.copy(data=gaussian(context, len(context), periodic=True))
    samples = (generator.sample(twin, trial.samples, steps=trial.steps) for twin in twins)
    return {
        name: enstrophy_flux(one).values @ true / (true @ true)
        for name, one in zip(TWINS, samples, strict=True)
    }


def milliseconds(generator, context, count: int, size: Size, **options) -> float:
    """For a field, with the reading of its context."""
    now = TrainingSettings(minutes=size.minutes, clock=size.clock).now
    started = now()
    generator.sample(context, count, **options)
    return 1e3 * (now() - started) / count


def score(name: str, run: Path, family, size: Size) -> pd.DataFrame:
    """Every run gets the same contexts, noise and references."""
    generator, tasks = fieldgen.load(run), choose_tasks(family, None)
    trial = trial_of(size.context, size.samples, steps=size.sde_steps if name.endswith("-paper") else None)
    table = score_tasks(generator, family, tasks, trial.model_copy(update={"resamples": 2}))
    task, described = middle_task(family, tasks[0].split), generator.describe()
    timed = partial(milliseconds, generator, trial.context(task, 0), size=size)
    facts = {key: described[key] for key in ("parameters", "training steps", "training minutes")}
    facts["ms a sample"] = timed(size.samples, steps=trial.steps)
    if name == "icl":
        count = min(size.samples, TIMED_SDE_FIELDS)
        facts["sde"] = timed(count, sampler="euler-maruyama", steps=size.sde_steps)
    return table.assign(**facts, **(flux_shares(generator, task, trial) if is_turbulence(family) else {}))


def measure(family, size: Size, names, work: Path) -> pd.DataFrame:
    tables = []
    for name in names:
        for seed in range(size.seeds):
            print(f"{name}, seed {seed}", flush=True)
            run = run_of(name, seed, family, size, work)
            table = kept_table(work / f"{name}-{seed}.csv", partial(score, name, run, family, size))
            tables.append(table.assign(model=name, seed=seed))
    return pd.concat(tables, ignore_index=True)


def by_case(rows: pd.DataFrame) -> pd.DataFrame:
    """Scores by (split, model, task, seed), with the baselines as models. They are the same in every run."""
    first = rows[(rows["model"] == rows["model"].iloc[0]) & (rows["seed"] == 0)]
    baselines = first[first["generator"].isin(BASELINES)]
    baselines = baselines.assign(model="*" + baselines["generator"].map(BASELINES) + "*")
    both = pd.concat([baselines, rows[rows["generator"] == "generated"]])
    means = both.groupby(["split", "model", "task", "seed", "score"], sort=False)["value"].mean()
    table = means.unstack(sort=False)
    return table[[name for name in SCORES if name in table]]


def mean_table(scores: pd.DataFrame) -> pd.DataFrame:
    return scores.groupby("model", sort=False).mean().rename(columns=SCORES).reset_index()


def cost_table(rows: pd.DataFrame) -> pd.DataFrame:
    costs = rows.groupby("model", sort=False)[
        ["parameters", "training steps", "training minutes", "ms a sample"]
    ]
    return costs.mean().round(1).astype({"parameters": int, "training steps": int}).reset_index()


def verdict(claimed, *rivals) -> str:
    """Whether `claimed` is the lowest. Each argument holds errors on the same tasks and seeds."""
    if all((claimed < rival).all() for rival in rivals):
        return "held"
    return "did not hold" if any((rival < claimed).all() for rival in rivals) else "undecided"


def verdicts(scores: pd.DataFrame, turbulence: bool, suffix: str) -> pd.DataFrame:
    """On turbulence the paper names a winner for two scores. On ERA5 it says that ICL DM leads on most."""
    rows, names = [], [name + suffix for name in IN_CONTEXT]
    for split, table in scores.groupby("split", sort=False):
        for name in ("melr_weighted", "jsd") if turbulence else ("melr_weighted", "melr", "jsd", "w2"):
            errors = {model: table[name].xs(model, level="model").to_numpy() for model in names}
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


def introduction(names, family, size: Size) -> list[str]:
    tasks = choose_tasks(family, None)
    seeds = "once" if size.seeds == 1 else f"with {size.seeds} seeds"
    parts = [
        f"Each model was trained {seeds}, for {size.minutes:g} minutes of {size.clock.replace('cpu', 'CPU')} "
        f"time. Sampling is timed by the same clock. Each task gets {size.samples} samples from one context "
        f"of {size.context} fields, scored against {tasks[0].reference.sizes['sample']} references. "
        "Every row has the same contexts and references, and the baselines, in italics, have as many fields "
        "as the samples. Figures are means over tasks, and lower is better.",
        f"The U-Net of `icl`, `cond` and `sno` has widths {', '.join(map(str, size.widths))}, where the "
        "paper's has 64, 128, 256, 512. They have the same recipe, optimiser and sampler as `whitened`.",
    ]
    notes = {
        AIDED: f"A row with `{AIDED}` has the same weights, sampled in whitened coordinates with the aids "
        "of `whitened`. Its network was not trained on whitened fields. "
        + (
            "The aids are the prior over spectra, the guidance and the drift correction. Measuring that "
            "drift is not charged to its budget, though `whitened` pays for its own."
            if family.periodic
            else "On a region the aid is the drift correction, which holds the spectrum near the context's. "
            "So the MELR of these rows, and of `whitened`, is low by construction."
        ),
        UNAIDED: f"`whitened{UNAIDED}` has the weights of `whitened`, with no guidance or drift correction.",
        "-paper": f"A row with `-paper` has the paper's recipe and {size.sde_steps} Euler–Maruyama steps.",
        "readout": "The sampler of `readout` holds the spectrum near the context's, so its MELR says little "
        "about its network. It also holds some correlations that bear on flux and texture.",
    }
    return parts + [note for end, note in notes.items() if any(name.endswith(end) for name in names)]


def report(rows: pd.DataFrame, family, size: Size) -> list:
    scores, names, turbulence = by_case(rows), list(rows["model"].unique()), is_turbulence(family)
    parts: list = introduction(names, family, size)
    if len(scores.index.unique("split")) > 1:
        parts += ["## All unseen tasks", mean_table(scores)]
    for split, table in scores.groupby("split", sort=False):
        parts += [f"## {split}: {len(table.index.unique('task'))} tasks", mean_table(table)]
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


def main() -> None:
    parser = sized_parser(__doc__)
    add_family(parser)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="the rows; by default every model")
    arguments = parser.parse_args()
    size, family = SIZES[arguments.size], open_family(arguments.family)
    known = entries(size)
    if not set(arguments.only or ()) <= set(known):
        parser.error(f"--only takes: {', '.join(known)}")
    work = arguments.work / "models_table" / f"{family.path.stem}-{arguments.size}"
    rows = measure(family, size, arguments.only or known, work)
    stem = "models_table" if is_turbulence(family) else f"models_{family.path.stem}"
    publish(
        "Models at equal training time",
        *report(rows, family, size),
        name=result_name(stem, arguments.size),
        save=arguments.size != "smoke",
    )


if __name__ == "__main__":
    main()

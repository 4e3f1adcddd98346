"""Models on one family at equal training time, beside the baselines, and the in-context paper's claims.

    python evaluation/models_table.py --family out/paper.zarr           # an hour of one core for each model
    python evaluation/models_table.py --family out/paper.zarr --full    # the paper's sizes, for a GPU

Repeat the command to resume. `--only NAMES` chooses the rows, so several processes can share the work.
`--scores FOLDER` keeps each run's scores there, and trains only what it lacks, so several machines can too.
On a CPU the budget is in CPU time: set OMP_NUM_THREADS=1, and a busy machine takes nothing from it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import pandas as pd
import torch
from _aids import with_aids, without_aids
from _claims import (
    add_family,
    finished_run,
    has_seasons,
    is_turbulence,
    middle_task,
    result_name,
    sized_parser,
)
from _models_report import AIDED, IN_CONTEXT, OURS, SCORES, TWINS, UNAIDED, report
from _results import publish
from _scores import kept_table, score_cases, trial_of

import fieldgen
from fieldgen.datasets import Episodes, open_family
from fieldgen.evaluation import enstrophy_flux
from fieldgen.evaluation.baselines import gaussian
from fieldgen.models import Layout, create_model, load_model
from fieldgen.models.registry import MODELS
from fieldgen.models.run_folder import SHIPPED
from fieldgen.training import save_run
from fieldgen.training.settings import TrainingSettings

TRANSFORMERS = ("aot-mssa", "aot-mhsa", "rt")
USUAL = (OURS, "shipped", "untrained", *(name + aids for name in IN_CONTEXT for aids in ("", AIDED)))
TIMED_FIELDS, TIMED_SDE_FIELDS = 32, 4
WHOLE_YEAR = "JFMAMJJASOND"


@dataclass(frozen=True)
class Size:
    minutes: float
    clock: str
    seeds: int
    contexts: int
    context: int
    samples: int
    sde_steps: int
    widths: tuple[int, ...]
    """Of the papers' U-Net."""
    embedding: int
    transformer: dict = field(default_factory=lambda: {"widths": [64], "depth": 4})
    cells: int = 2**12
    """A step has as many episodes as have this many cells a field between them."""
    again: Sequence[str] = ()
    """The rows that get one more seed."""


SIZES = {
    "smoke": Size(0.002, "cpu", 1, 2, 4, 4, 40, (8,), 8, {"widths": [16], "depth": 1}, 1),
    "cpu": Size(60, "cpu", 1, 2, 32, 32, 500, (16, 32, 64, 128), 64),
    "full": Size(
        120, "wall", 3, 3, 100, 256, 500, (64, 128, 256, 512), 256, {"widths": [384], "depth": 12}, 2**17
    ),
}


def entries(size: Size) -> dict[str, tuple[str, dict]]:
    """Each row's model and settings. A row that adds or removes aids shares its run with the plain one."""
    unet = {"widths": size.widths, "embedding": size.embedding}
    rows = dict.fromkeys([OURS, "shipped", "untrained"], (OURS, {}))
    rows |= {f"{OURS}-{name}": (OURS, {"backbone": name}) for name in TRANSFORMERS}
    rows |= dict.fromkeys(["whitened", f"whitened{UNAIDED}"], ("whitened", {}))
    rows |= {name + aids: (name, unet) for name in IN_CONTEXT for aids in ("", AIDED)}
    rows |= {f"{name}-paper": (f"{name}-paper", unet) for name in IN_CONTEXT}
    others = [name for name in MODELS if name not in (*rows, "aided")]
    return rows | {name: (name, size.transformer if name in TRANSFORMERS else {}) for name in others}


def episodes_for(family, size: Size) -> dict:
    """Every model gets the same episodes, but for the rows under the paper's own recipe."""
    count = max(1, size.cells // math.prod(family.split("train")[0].shape[1:]))
    sizes = MODELS[OURS].training["context_sizes"]
    return {
        "episodes": count,
        "queries": 4 if count == 1 else 8,
        "context_sizes": sizes,
        "usual_values": None,
    }


def run_of(name: str, seed: int, family, size: Size, work: Path) -> Path:
    model, settings = entries(size)[name]
    plain, out = name.removesuffix(AIDED).removesuffix(UNAIDED), work / f"{name}-{seed}"
    if name == "shipped":
        return SHIPPED
    if name == "untrained":
        torch.manual_seed(seed)
        save_run(create_model(model, Layout.of(family)), Episodes(family, steps=0), out, overwrite=True)
        return out
    settings = (
        settings | {"clock": size.clock} | ({} if name.endswith("-paper") else episodes_for(family, size))
    )
    options = {"model": model, "settings": settings, "minutes": size.minutes, "seed": seed}
    run = finished_run(family, work / f"{plain}-{seed}", **options)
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
    """For a field, once its context has been read."""
    generator.sample(context, 1, **options)
    now = TrainingSettings(minutes=size.minutes, clock=size.clock).now
    started = now()
    generator.sample(context, count, **options)
    return 1e3 * (now() - started) / count


def score(name: str, run: Path, family, size: Size) -> pd.DataFrame:
    """Every run gets the same contexts, noise and references."""
    generator, steps = fieldgen.load(run), size.sde_steps if name.endswith("-paper") else None
    trial = trial_of(size.context, size.samples, size.contexts, steps=steps)
    # A model of one family takes the context's cycles and trend only if it is asked for a season.
    season = WHOLE_YEAR if name.endswith(AIDED) and has_seasons(family) else None
    table = score_cases(partial(generator.sample, season=season), family, trial, SCORES)
    task, described = middle_task(family, table["split"].iloc[0]), generator.describe()
    timed = partial(milliseconds, generator, trial.context(task, 0), size=size)
    facts = {key: described[key] for key in ("parameters", "training steps", "training minutes")}
    facts["ms a sample"] = timed(min(size.samples, TIMED_FIELDS), steps=steps)
    if name == "icl":
        facts["sde"] = timed(TIMED_SDE_FIELDS, sampler="euler-maruyama", steps=size.sde_steps)
    return table.assign(**facts, **(flux_shares(generator, task, trial) if is_turbulence(family) else {}))


def scored_run(name: str, seed: int, family, size: Size, work: Path) -> pd.DataFrame:
    """Scores are kept under the checksum of the weights that they are for."""
    run = run_of(name, seed, family, size, work)
    kept = work / f"{name}-{load_model(run).started_from['checksum']}-{size.contexts}.csv"
    return kept_table(kept, partial(score, name, run, family, size))


def measure(family, size: Size, names, work: Path, shared: Path | None) -> pd.DataFrame:
    tables = []
    for name in names:
        for seed in range(1 if name == "shipped" else size.seeds + (name in size.again)):
            print(f"{name}, seed {seed}", flush=True)
            make = partial(scored_run, name, seed, family, size, work)
            file = Path(f"{work.name}-{size.contexts}", f"{name}-{seed}.csv.gz")
            tables.append(
                (kept_table(shared / file, make) if shared else make()).assign(model=name, seed=seed)
            )
    return pd.concat(tables, ignore_index=True)


def main() -> None:
    parser = sized_parser(__doc__)
    add_family(parser)
    parser.add_argument("--only", nargs="+", metavar="NAME", default=USUAL, help="the rows")
    parser.add_argument("--minutes", type=float, help="of training, for each model")
    parser.add_argument("--seeds", type=int, help="how often each model is trained")
    parser.add_argument("--again", nargs="+", metavar="NAME", default=(), help="rows that get one more seed")
    parser.add_argument("--contexts", type=int, help="for each task; at least 2")
    parser.add_argument("--scores", type=Path, metavar="FOLDER", help="of scores that outlive their runs")
    arguments = parser.parse_args()
    size, family = SIZES[arguments.size], open_family(arguments.family)
    if not set(arguments.only) <= set(entries(size)):
        parser.error(f"--only takes: {', '.join(entries(size))}")
    if not set(arguments.again) <= set(arguments.only):
        parser.error(f"--again takes rows of the table: {', '.join(arguments.only)}")
    keys = "minutes", "seeds", "again", "contexts"
    size = replace(size, **{key: value for key in keys if (value := getattr(arguments, key))})
    work = arguments.work / "models_table" / f"{family.path.stem}-{arguments.size}-{size.minutes:g}"
    work.mkdir(parents=True, exist_ok=True)
    publish(
        "Models at equal training time",
        *report(measure(family, size, arguments.only, work, arguments.scores), family, size),
        name=result_name(f"models_{family.path.stem}", arguments.size),
        save=arguments.size != "smoke",
    )


if __name__ == "__main__":
    main()

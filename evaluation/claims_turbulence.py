"""Two claims of the in-context theory, for the default model on a Navier–Stokes family.

Error falls as the context grows; and more fields a task cannot replace more tasks. Repeat the command
to resume.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from _claims import (
    add_family,
    finished_run,
    is_turbulence,
    result_name,
    sized_parser,
    verdict_over_pairs,
    verdict_over_seeds,
)
from _results import publish
from _scores import kept_table, score_tasks, trial_of

from fieldgen.datasets import open_family

SCORES = ["MELR", "flux error"]
COLUMNS = {
    "MELR": ("generated", "melr"),
    "flux error": ("generated", "flux_error"),
    "MELR of the context": ("copy", "melr"),
}
FEW_TASKS = 2


@dataclass(frozen=True)
class Size:
    steps: int
    """For each run on part of the family. The run on all of it takes twice as many."""
    seeds: int
    samples: int
    context_sizes: tuple[int, ...]
    contexts: int
    few_fields: int


SIZES = {
    "smoke": Size(1, 1, 4, (2, 4), 2, 8),
    "cpu": Size(220, 3, 64, (2, 8, 32, 128), 3, 32),
    "full": Size(20_000, 5, 256, (2, 4, 8, 16, 32, 64, 128), 8, 32),
}


def score(run, family, size: Size, context_sizes, contexts: int) -> pd.DataFrame:
    """A row for each context, so that sizes can be compared in pairs."""
    tables = []
    for count, seed in product(context_sizes, range(contexts)):
        rows = score_tasks(run, family, family.split("test"), trial_of(count, size.samples, seed=seed))
        values = rows.pivot(index="task", columns=["generator", "score"], values="value")
        table = values.reindex(columns=list(COLUMNS.values())).set_axis(list(COLUMNS), axis=1)
        tables.append(table.assign(context=count))
    return pd.concat(tables)


def part_of(family, tasks: int, fields: int):
    """The family with fewer training tasks, from the middles of equal strata, and fewer fields in each."""
    train = family.split("train")
    chosen = [train[int((index + 0.5) * len(train) / tasks)] for index in range(tasks)]
    others = [task for task in family.tasks if task.split != "train"]
    return replace(family, tasks=(*(replace(task, fields=task.pool[:fields]) for task in chosen), *others))


def context_size(family, size: Size, work) -> list:
    run = finished_run(family, work / "whole", steps=2 * size.steps)
    rows = kept_table(
        work / "whole.csv", partial(score, run, family, size, size.context_sizes, size.contexts)
    )
    means = rows.groupby("context").mean()
    least, most = (rows[rows["context"] == count] for count in means.index[[0, -1]])
    claims = {
        "score": SCORES,
        "slope of log error against log n": [
            np.polyfit(np.log(means.index), np.log(means[s]), 1)[0] for s in SCORES
        ],
        "falls at every size": ["yes" if means[s].is_monotonic_decreasing else "no" for s in SCORES],
        "the largest context beats the smallest": [verdict_over_pairs(most[s], least[s]) for s in SCORES],
    }
    return [
        "## Error against context size",
        f"One run of {2 * size.steps} steps. Means over the test tasks and {size.contexts} contexts of each, "
        f"with {size.samples} samples a context.",
        means.reset_index(),
        pd.DataFrame(claims),
    ]


def tasks_or_fields(family, size: Size, work) -> list:
    train = family.split("train")
    pool = train[0].pool.sizes["sample"]
    many = (len(train), size.few_fields)
    rivals = list(dict.fromkeys((FEW_TASKS, min(pool, n)) for n in (many[0] * many[1] // FEW_TASKS, pool)))
    errors = {}
    for design, seed in product([many, *rivals], range(size.seeds)):
        name = "{}x{}-{}".format(*design, seed)
        run = finished_run(part_of(family, *design), work / name, steps=size.steps, seed=seed)
        errors[*design, seed] = kept_table(
            work / f"{name}.csv", partial(score, run, family, size, [32], 1)
        ).mean()
    table = pd.DataFrame(errors).T[SCORES].rename_axis(["tasks", "fields a task", "seed"]).sort_index()
    claims = [
        {
            "claim": "{} tasks of {} fields beat {} of {}".format(*many, *rival),
            **{name: verdict_over_seeds(table.loc[many, name], table.loc[rival, name]) for name in SCORES},
        }
        for rival in rivals
    ]
    return [
        "## More tasks against more fields a task",
        f"Runs of {size.steps} steps. Means over the test tasks, with {size.samples} samples from 32 context "
        "fields. A claim holds if every seed of one design beats every seed of the other.",
        table.reset_index(),
        pd.DataFrame(claims),
    ]


def main() -> None:
    parser = sized_parser(__doc__)
    add_family(parser)
    arguments = parser.parse_args()
    size, family = SIZES[arguments.size], open_family(arguments.family)
    if not is_turbulence(family):
        parser.error("--family must hold periodic vorticity, such as `fieldgen build navier_stokes` writes")
    work = arguments.work / "claims_turbulence" / f"{family.path.stem}-{arguments.size}"
    publish(
        "The default model's error against its context and its training tasks",
        *context_size(family, size, work),
        *tasks_or_fields(family, size, work),
        name=result_name("claims_turbulence", arguments.size),
        save=arguments.size != "smoke",
    )


if __name__ == "__main__":
    main()

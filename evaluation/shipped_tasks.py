"""Train the readout model briefly on few and on many tasks, and score it on the shipped model's test kinds.

Families, runs and samples are kept in --work, so a repeated command goes on where it stopped.
"""

import warnings
from pathlib import Path

import pandas as pd
from _results import ROOT, publish, study_parser
from shipped_model import IAAFT, MODEL, Study

from fieldgen.datasets.sources.mixture import build_mixture
from fieldgen.models.run_folder import RunFolder
from fieldgen.training import train

TASKS, STEPS = (4, 32, 512), 1000


def trained(work, tasks):
    family, run = work / f"mixture-{tasks}.zarr", work / f"run-{tasks}"
    if not family.exists():
        build_mixture(family, tasks=tasks, workers=1, progress=False)
    if not RunFolder(run).finished:
        settings = {"vary_tasks": True, "learning_rate": 0.003}
        train(family, run, model="readout", steps=STEPS, settings=settings, progress=False)
    return run


def main():
    parser = study_parser(__doc__)
    parser.add_argument("--work", type=Path, default=ROOT / "out" / "shipped_model")
    work = parser.parse_args().work
    work.mkdir(parents=True, exist_ok=True)
    warnings.filterwarnings("ignore", "The model does not serve")
    rows = {f"{tasks} tasks": Study(trained(work, tasks), work).textures(MODEL) for tasks in TASKS}
    rows[IAAFT] = Study("shipped", work).textures(IAAFT)
    publish(
        "Error against the number of training tasks",
        f"Each model is trained for {STEPS:,} steps on the first tasks of the mixture, with one seed. The "
        "figures are texture errors on the contexts of [the main study](shipped_model.md).",
        pd.DataFrame(rows).T.reset_index(names=""),
    )


if __name__ == "__main__":
    main()

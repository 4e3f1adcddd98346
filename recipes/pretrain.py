"""Train the shipped model: build the mixture, more flows and the climate tasks, train, and pack the run.

    python recipes/pretrain.py --climate FOLDER --minutes 120
    torchrun --nproc-per-node 8 recipes/pretrain.py --climate FOLDER --minutes 120 --episodes 64

Repeat an interrupted command to resume it. Under torchrun, build the families first with --minutes 0.
"""

import json
import shutil
from pathlib import Path
from typing import Literal

import cyclopts
import torch
from _climate_tasks import build_climate_tasks

from fieldgen.datasets.sources.mixture import build_mixture
from fieldgen.models.run_folder import RunFolder
from fieldgen.training import train

DATASETS = Path(__file__).resolve().parents[1] / "datasets"
SETTINGS = {
    "family_shares": (0.57, 0.3, 0.13),
    "vary_tasks": True,
    "memory_gb": 8,
    "learning_rate": 0.003,
    "weight_decay": 0.05,
    "context_sizes": (2, 4, 6, 8, 8, 10, 16, 32),
}


def pretrain(
    *,
    climate: Path,
    out: Path = Path("out/pretrain"),
    minutes: float = 120,
    clock: Literal["wall", "cpu"] = "wall",
    episodes: int = 20,
    start_from: str | None = None,
    seed: int = 0,
    pack_into: Path | None = None,
) -> None:
    """Pretrain the readout model.

    Parameters
    ----------
    climate
        The folder with the climate records that the model's card lists.
    out
        The folder for the three families and the run.
    minutes
        The training budget. With 0, only the families are built.
    clock
        With `cpu` the minutes are each process's CPU time, which a busy machine does not use up.
    episodes
        Episodes a step at 32×32, over all processes.
    start_from
        A run to continue from, or "shipped". Give it another seed than it had.
    seed
        The seed of the first weights and of the episodes.
    pack_into
        Copy the weights and a short description here, as fieldgen/models/shipped holds them.
    """
    mixtures = [out / f"{name}.zarr" for name in ("mixture", "mixture_flows")]
    records, run = out / "climate.zarr", RunFolder(out / "run")
    for mixture in mixtures:
        if not mixture.exists():
            build_mixture(mixture, spec=DATASETS / f"{mixture.stem}.toml")
    if not records.exists():
        build_climate_tasks(climate, records)
    if minutes and not run.finished:
        torch.set_flush_denormal(True)
        settings = {"episodes": episodes, "clock": clock} | SETTINGS
        train(
            [*mixtures, records],
            run.path,
            model="readout",
            start_from=start_from,
            minutes=minutes,
            seed=seed,
            settings=settings,
        )
    if pack_into:
        pack(run, RunFolder(pack_into))


def pack(run: RunFolder, packed: RunFolder) -> None:
    """Copy a run without its log, and with the number of its tasks in place of their names and hashes."""
    description = json.loads(run.description.read_bytes())
    description.pop("trained_on")
    description["family"]["spectral_shapes"] = []  # Only a model of one family is held against these.
    for family in (description["family"], *description.get("families", [])):
        family["task_count"], family["tasks"] = len(family["tasks"]), []
    packed.path.mkdir(parents=True, exist_ok=True)
    packed.describe(description)
    shutil.copyfile(run.weights, packed.weights)


if __name__ == "__main__":
    cyclopts.run(pretrain)

"""Train the shipped model, on simulated and climate tasks that are drawn afresh while it trains.

    python recipes/pretrain.py --climate FOLDER --minutes 7 --pack-into fieldgen/models/shipped

The defaults suit a large GPU with 16 cores beside it. On a CPU, pass --episodes 20. Repeat an interrupted
command to resume it.
"""

import itertools
import os
from pathlib import Path

import cyclopts
import torch
from _climate_tasks import ClimateRecords
from _fresh_episodes import FreshEpisodes, episodes_of, without_geography

from fieldgen import __version__
from fieldgen.datasets.sources.mixture import endless_mixture
from fieldgen.models import Layout, choose_device, create_model, load_model
from fieldgen.models.registry import MODELS
from fieldgen.models.run_folder import RunFolder, restore, write_tensors
from fieldgen.training.learner import Learner
from fieldgen.training.loop import Loop
from fieldgen.training.settings import TrainingSettings

SETTINGS = MODELS["readout"].training | {
    "family_shares": (0.92, 0.08),
    "vary_tasks": True,
    "memory_gb": 8,
    "learning_rate": 0.003,
    "weight_decay": 0.05,
    "context_sizes": (2, 4, 6, 8, 8, 10, 16, 32),
    "checkpoint_seconds": 120,
}
LAYOUT = Layout(channels=1, shape=(64, 64), periodic=False)
VALIDATION_TASKS, VALIDATION = 60, {"episodes": 40, "steps": 12}


class Steady(Learner):
    """Among millions of random episodes, one that is degenerate must not end the run."""

    degenerate: torch.Tensor | int = 0
    """The steps whose gradients were not all finite. It stays on the device, so that no step waits."""

    def update(self, rate: float) -> None:
        gradients = [weight.grad for weight in self.model.parameters() if weight.grad is not None]
        self.degenerate = self.degenerate + ~torch.nn.utils.get_total_norm(gradients).isfinite()
        for gradient in gradients:
            gradient.nan_to_num_(0, 0, 0)
        super().update(rate)

    def learn(self, batch, rate: float) -> torch.Tensor:
        return super().learn(batch, rate).nan_to_num(1, 1)


def pretrain(
    *,
    climate: Path,
    out: Path = Path("out/pretrain"),
    minutes: float = 7,
    episodes: int = 400,
    workers: int = max(1, (os.cpu_count() or 1) - 2),
    start_from: str | None = None,
    pack_into: Path | None = None,
) -> None:
    """Pretrain the readout model.

    Parameters
    ----------
    climate
        The folder with the climate records that the model's card lists.
    out
        The run's folder.
    minutes
        The training budget.
    episodes
        Episodes a step at 32×32. Larger grids come in fewer.
    workers
        The processes that draw tasks and episodes.
    start_from
        A run to continue from, or "shipped".
    pack_into
        Copy the run here in half precision, as fieldgen/models/shipped holds it.
    """
    run = RunFolder(out)
    if not run.finished:
        training = TrainingSettings.parse(SETTINGS | {"minutes": minutes, "episodes": episodes})
        learn(
            run,
            FreshEpisodes(ClimateRecords(climate), workers, **training.of_episodes()),
            training,
            start_from,
        )
    if pack_into:
        model, description = run.load()
        pack_into.mkdir(parents=True, exist_ok=True)
        RunFolder(pack_into).describe(description)
        write_tensors(RunFolder(pack_into).weights, model.half().state_dict())


def learn(run: RunFolder, fresh: FreshEpisodes, training: TrainingSettings, start_from: str | None) -> None:
    torch.set_flush_denormal(True)
    torch.set_num_threads(1)
    source, device = load_model(start_from) if start_from else None, choose_device()
    model = create_model("readout", LAYOUT, source and source.settings.model_dump())
    if source:
        restore(model, source.state_dict())
    parts = {"settings": model.settings, "layout": LAYOUT, "training": training}
    description = {"model": model.name} | {name: part.model_dump(mode="json") for name, part in parts.items()}
    description["family"] = {"variable": "value", "units": None, "channels": None, "tasks": []}
    description["family"].update(spectral_shapes=[], task_count="drawn afresh")
    if not run.is_unfinished:
        run.start(description)
    elif changed := [name for name in parts if run.read_description()[name] != description[name]]:
        raise SystemExit(f"{run.path} holds an unfinished run that differs in its {' and '.join(changed)}.")
    unseen = map(without_geography, itertools.islice(endless_mixture("validation"), VALIDATION_TASKS))
    sizes = VALIDATION | {"family_shares": None}
    validation = [
        step._replace(stationary=True) for step in episodes_of(list(unseen), **training.of_episodes() | sizes)
    ]
    learner = Steady(model, training, device)
    Loop(learner, fresh, validation, run).run(tensorboard=False, show_progress=True)
    print(f"{int(learner.degenerate)} steps had gradients that were not finite, and went without those.")
    earlier = source.started_from if source else {}
    result = {
        name: earlier.get(name, 0) + own
        for name, own in (("steps", learner.step), ("seconds", learner.seconds))
    }
    result |= {
        "validation_loss": learner.best_loss,
        "device": device.type,
        "created_by": f"fieldgen {__version__}",
    }
    run.finish(learner.best, description | {"result": result})


if __name__ == "__main__":
    cyclopts.run(pretrain)

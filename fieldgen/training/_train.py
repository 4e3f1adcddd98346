"""Train a model on a family, from the settings to the finished run."""

import math
import time
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from fieldgen import __version__
from fieldgen._devices import choose_device
from fieldgen._errors import FieldgenError
from fieldgen._outputs import PathLike, check_free, remove, sole_writer
from fieldgen._settings import setting_name
from fieldgen.datasets import Family, open_family
from fieldgen.models import Layout, ScoreOperator, create_model
from fieldgen.models.frames import spectral_shape
from fieldgen.models.registry import DEFAULT_MODEL, find_model
from fieldgen.runs.folder import RunFolder, write_tensors
from fieldgen.training._processes import join_team
from fieldgen.training.episodes import Batch, Episodes, Examples
from fieldgen.training.learner import Learner
from fieldgen.training.loop import Loop
from fieldgen.training.settings import TrainingSettings

_DEFAULT_MINUTES = 10.0
_VALIDATION_QUERIES = 256
_DENOISINGS_A_QUERY = 3
"""Training on a query costs at least as much as denoising this many fields."""


def train(
    family: PathLike | Family,
    out: PathLike,
    *,
    model: str = DEFAULT_MODEL,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str | None = None,
    tensorboard: bool = False,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Train `model` on the family's `train` tasks, write the run to `out`, and return that path.

    The budget is `minutes` or `steps`, and ten minutes if neither is given. `settings` changes any
    setting of the model or of its training. The same call resumes a run that was interrupted.
    """
    family = family if isinstance(family, Family) else open_family(family)
    given = {
        name: value
        for name, value in {"minutes": minutes, "steps": steps, "seed": seed}.items()
        if value is not None
    }
    training, model_settings = _resolve(model, settings or {}, given)
    layout, chosen = _layout(family), choose_device(device)
    folder = RunFolder(Path(out))
    check_free(out, True, "run", [family.path])
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=[]))
        torch.default_generator.manual_seed(training.seed)
        operator = create_model(model, layout, model_settings)
        description: dict[str, Any] = {
            "model": model,
            "settings": operator.settings.model_dump(mode="json"),
            "layout": layout.model_dump(mode="json"),
            "training": training.model_dump(mode="json"),
            "family": _describe_family(family),
        }
        team = stack.enter_context(join_team(chosen))
        episodes = Episodes(family.split("train"), layout, training, team.rank, team.size)
        if team.leads:
            stack.enter_context(sole_writer(folder.path))
            _start(folder, description, overwrite)
        team.mean(0)  # The others wait here until the folder is ready.
        examples = Examples(episodes.pools)
        operator.prepare(examples)
        result: dict[str, Any] = {"steps": 0, "seconds": 0.0}
        if list(operator.parameters()):
            learner = Learner(operator, training, chosen)
            loop = Loop(learner, episodes, _validation(family, layout, training), folder, team)
            loop.run(tensorboard, progress)
            operator, result = _conclude(learner, examples, training)
        if team.leads:
            result |= {"device": chosen.type, "processes": team.size, "created_by": f"fieldgen {__version__}"}
            description["family"]["spectral_shapes"] = [
                spectral_shape(fields[None], layout)[0].tolist() for fields in examples
            ]
            _finish(folder, operator, {**description, "result": result})
    return folder.path


def _resolve(
    model: str, settings: Mapping[str, Any], given: Mapping[str, Any]
) -> tuple[TrainingSettings, dict[str, Any]]:
    """Sort settings into the training's and the model's. Arguments outrank them, and they the defaults."""
    entry = find_model(model)
    known = [*TrainingSettings.model_fields, *entry.operator.settings_type.model_fields]
    values = {setting_name(key, known): value for key, value in settings.items()}
    if given.keys() & {"minutes", "steps"}:
        values |= {"minutes": None, "steps": None}
    values = {**entry.training, **values, **given}
    if values.get("minutes") is None and values.get("steps") is None:
        values["minutes"] = _DEFAULT_MINUTES
    training = {name: values.pop(name) for name in TrainingSettings.model_fields if name in values}
    return TrainingSettings.parse(training), values


def _layout(family: Family) -> Layout:
    fields = family.split("train")[0].fields
    return Layout(
        channels=fields.sizes.get("channel", 1),
        shape=(fields.sizes["y"], fields.sizes["x"]),
        periodic=family.periodic,
        symmetries=family.attrs["symmetries"],
        vorticity=family.attrs.get("quantity") == "vorticity",
        value_range=family.attrs.get("value_range"),
    )


def _describe_family(family: Family) -> dict[str, Any]:
    tasks = family.split("train")
    fields = tasks[0].fields
    return {
        "variable": str(fields.name),
        "units": fields.attrs.get("units"),
        "channels": [str(name) for name in fields["channel"].values] if "channel" in fields.coords else None,
        "tasks": [task.name for task in tasks],
        "specification": family.attrs["specification"],
    }


def _validation(family: Family, layout: Layout, training: TrainingSettings) -> list[Batch]:
    """The same episodes and noise at every validation, whatever the run's seed."""
    if "validation" not in family.splits:
        warnings.warn("The family has no validation tasks, so the last weights are kept.", stacklevel=3)
        return []
    episodes = Episodes(
        family.split("validation"), layout, training.model_copy(update={"seed": 0, "memory_gb": 0})
    )
    count = max(1, _VALIDATION_QUERIES // (training.episodes * training.queries))
    return [episodes[index] for index in range(count)]


def _start(folder: RunFolder, description: Mapping[str, Any], overwrite: bool) -> None:
    """Leave an unfinished run with the same description to be resumed. Otherwise start afresh."""
    if folder.description.exists() and not overwrite:
        found = folder.read_description()
        if not folder.finished:
            found["family"].pop("spectral_shapes", None)
            changed = [name for name, value in description.items() if found.get(name) != value]
            if not changed:
                return
            if folder.checkpoint.exists():
                raise FieldgenError(
                    f"{folder.path} holds an unfinished run that differs in its {' and '.join(changed)}"
                    f"{_other_settings(found, description)}. Give it what it was started with to finish it, "
                    "or pass --overwrite to discard it."
                )
            overwrite = True  # It ended before it had saved any work.
    check_free(folder.path, overwrite, "run")
    folder.path.mkdir(parents=True, exist_ok=True)
    # The description stays until it is replaced, so that a kill leaves a folder that is still a run.
    for entry in set(folder.path.iterdir()) - {folder.description}:
        remove(entry)
    folder.describe(description)


def _other_settings(found: Mapping[str, Any], wanted: Mapping[str, Any]) -> str:
    """Name them, since a default that has changed with a release shows in neither command."""
    old, new = ({**one.get("settings", {}), **one.get("training", {})} for one in (found, wanted))
    others = [f"{name}={value}" for name, value in old.items() if value not in (None, new.get(name, value))]
    return f": it has {', '.join(others)}" if others else ""


def _conclude(
    learner: Learner, examples: Examples, training: TrainingSettings
) -> tuple[ScoreOperator, dict[str, Any]]:
    """Calibrate the averaged weights that validated best, or the last ones."""
    validated, started = math.isfinite(learner.best_loss), time.monotonic()
    operator = learner.best if validated else learner.average
    queries = learner.step * training.episodes * training.queries
    operator.calibrate(examples, operator.calibration_share * _DENOISINGS_A_QUERY * queries)
    seconds = learner.seconds + time.monotonic() - started
    return operator, {
        "steps": learner.step,
        "seconds": seconds,
        "validation_loss": learner.best_loss if validated else None,
    }


def _finish(folder: RunFolder, operator: ScoreOperator, description: Mapping[str, Any]) -> None:
    folder.log.touch()
    folder.describe(description)
    write_tensors(folder.weights, operator.state_dict())
    folder.checkpoint.unlink(missing_ok=True)

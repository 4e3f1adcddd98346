"""Train a model on some families, from the settings to the finished run."""

import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from fieldgen.core.devices import choose_device
from fieldgen.core.extras import require
from fieldgen.core.outputs import Output
from fieldgen.core.paths import PathLike
from fieldgen.datasets import Episode, Episodes, Family
from fieldgen.datasets.episodes.dataset import Families, open_families
from fieldgen.models import ScoreOperator
from fieldgen.models.run_folder import RunFolder
from fieldgen.training._plan import plan_run
from fieldgen.training._processes import join_team
from fieldgen.training._saving import with_result
from fieldgen.training.learner import Learner
from fieldgen.training.loop import Loop
from fieldgen.training.settings import TrainingSettings

_VALIDATION_QUERIES = 256
_MOST_VALIDATION_STEPS = 128
_DENOISINGS_A_QUERY = 3
"""Training on a query costs at least as much as denoising this many fields."""


def train(
    family: Families,
    out: PathLike,
    *,
    model: str | None = None,
    start_from: PathLike | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str | None = None,
    tensorboard: bool = False,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Train `model` on the `train` tasks of one family or several, write the run to `out`, and return that.

    `start_from` is a finished run whose model, model settings and weights are the starting point. The budget
    is `minutes` or `steps`, and ten minutes if neither is given. `settings` changes any setting of the model
    or of its training. The same call resumes a run that was interrupted. With `overwrite`, an earlier run
    stays until the new one is whole.
    """
    families, chosen = open_families(family), choose_device(device)
    output = Output(out, "run", overwrite, [*(one.path for one in families), start_from], resume=True)
    folder = RunFolder(output.path)
    if tensorboard:
        require("tensorboard")
    arguments = {"minutes": minutes, "steps": steps, "seed": seed}
    given = {name: value for name, value in arguments.items() if value is not None}
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=[]))
        team = stack.enter_context(join_team(chosen))
        if team.leads:
            stack.enter_context(output.locked())
            folder.complete_replacement()
        team.wait()
        output.resume = not folder.finished
        output.check()
        work = folder.workplace(overwrite)
        plan = plan_run(families, work, overwrite, model, start_from, settings or {}, given)
        operator, training, description = plan.operator, plan.training, plan.description
        episodes = Episodes(families, rank=team.rank, processes=team.size, **training.of_episodes())
        team.wait()  # All have read the folder before it changes.
        if team.leads:
            stack.enter_context(folder.replaced_by(work))
            if not plan.resumes:
                work.start(description)
        team.wait()
        (operator.adapt if "started_from" in description else operator.prepare)(episodes.examples)
        result: dict[str, Any] = {"steps": 0, "seconds": 0.0}
        if list(operator.parameters()):
            learner = Learner(operator, training, chosen)
            Loop(learner, episodes, _validation(families, training), work, team).run(tensorboard, progress)
            operator, result = _conclude(learner, episodes.examples)
        if team.leads:
            result |= {"device": chosen.type, "processes": team.size}
            work.finish(operator, with_result(description, episodes, result))
    return folder.path


def _validation(families: Sequence[Family], training: TrainingSettings) -> list[Episode]:
    """The same episodes and noise at every validation, whatever the run's seed."""
    if not any("validation" in family.splits for family in families):
        warnings.warn("The family has no validation tasks, so the last weights are kept.", stacklevel=3)
        return []
    episodes = Episodes(families, "validation", **training.of_episodes() | {"seed": 0})
    count = max(1, _VALIDATION_QUERIES // (training.episodes * training.queries))
    if episodes.is_mixed:
        count = max(count, min(len(episodes.tasks), _MOST_VALIDATION_STEPS))
    return [episodes[index] for index in range(count)]


def _conclude(learner: Learner, examples: Sequence[torch.Tensor]) -> tuple[ScoreOperator, dict[str, Any]]:
    """Calibrate the averaged weights that validated best, or the last ones."""
    training = learner.settings
    validated, started = math.isfinite(learner.best_loss), training.now()
    operator = learner.best if validated else learner.average
    queries = learner.step * training.episodes * training.queries
    operator.calibrate(examples, operator.calibration_share * _DENOISINGS_A_QUERY * queries)
    seconds = learner.seconds + training.now() - started
    return operator, {
        "steps": learner.step,
        "seconds": seconds,
        "validation_loss": learner.best_loss if validated else None,
    }

"""Train a model on some families, from the settings to the finished run."""

import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from fieldgen import __version__
from fieldgen.core.devices import choose_device
from fieldgen.core.errors import FieldgenError
from fieldgen.core.outputs import PathLike, check_free, sole_writer
from fieldgen.datasets import Family
from fieldgen.models import ScoreOperator
from fieldgen.models.frames import spectral_shape
from fieldgen.models.run_folder import RunFolder
from fieldgen.training._plan import plan_run
from fieldgen.training._processes import Team, join_team
from fieldgen.training.corpus import Corpus
from fieldgen.training.episodes import Batch, Episodes, Examples
from fieldgen.training.learner import Learner
from fieldgen.training.loop import Loop
from fieldgen.training.mixed_episodes import MixedBatch, MixedEpisodes
from fieldgen.training.settings import TrainingSettings

_VALIDATION_QUERIES = 256
_MOST_VALIDATION_STEPS = 128
_DENOISINGS_A_QUERY = 3
"""Training on a query costs at least as much as denoising this many fields."""


def train(
    family: PathLike | Family | Sequence[PathLike | Family],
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
    or of its training. The same call resumes a run that was interrupted.
    """
    corpus, folder, chosen = Corpus.open(family), RunFolder(Path(out)), choose_device(device)
    check_free(out, True, "run", [*(one.path for one in corpus.families), start_from])
    if tensorboard and not find_spec("tensorboard"):
        raise FieldgenError("TensorBoard is not installed. Run `pip install tensorboard`.")
    arguments = {"minutes": minutes, "steps": steps, "seed": seed}
    given = {name: value for name, value in arguments.items() if value is not None}
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=[]))
        team = stack.enter_context(join_team(chosen))
        if team.leads:
            stack.enter_context(sole_writer(folder.path))
        plan = plan_run(corpus, None if overwrite else folder, model, start_from, settings or {}, given)
        operator, training, description = plan.operator, plan.training, plan.description
        episodes = _episodes(corpus, "train", operator, training, team)
        team.mean(0)  # All have read the folder before it changes.
        if team.leads and not plan.resumes:
            check_free(out, overwrite or _saved_no_work(folder), "run")
            folder.start(description)
        team.mean(0)  # The others wait here until the folder is ready.
        examples = Examples(episodes.pools if isinstance(episodes, Episodes) else [])
        (operator.adapt if "started_from" in description else operator.prepare)(examples)
        result: dict[str, Any] = {"steps": 0, "seconds": 0.0}
        if list(operator.parameters()):
            learner = Learner(operator, training, chosen)
            validation = _validation(corpus, operator, training)
            Loop(learner, episodes, validation, folder, team).run(tensorboard, progress)
            operator, result = _conclude(learner, examples, training)
        if team.leads:
            result |= {"device": chosen.type, "processes": team.size, "created_by": f"fieldgen {__version__}"}
            description["family"]["spectral_shapes"] = [
                spectral_shape(fields[None], layout)[0].tolist()
                for fields, layout in zip(examples, corpus.layouts("train"), strict=False)
            ]
            folder.finish(operator, {**description, "result": result})
    return folder.path


def _saved_no_work(folder: RunFolder) -> bool:
    return not folder.finished and not folder.checkpoint.exists()


def _episodes(
    corpus: Corpus, split: str, operator: ScoreOperator, training: TrainingSettings, team: Team
) -> Episodes | MixedEpisodes:
    if operator.serves_any_layout:
        families = [family.split(split) for family in corpus.families if split in family.splits]
        return MixedEpisodes(families, training, team.rank, team.size)
    return Episodes(corpus.tasks(split), corpus.layout, training, team.rank, team.size)


def _validation(
    corpus: Corpus, operator: ScoreOperator, training: TrainingSettings
) -> list[Batch | MixedBatch]:
    """The same episodes and noise at every validation, whatever the run's seed."""
    if not (tasks := corpus.tasks("validation")):
        warnings.warn("The family has no validation tasks, so the last weights are kept.", stacklevel=3)
        return []
    fixed = training.model_copy(update={"seed": 0, "memory_gb": 0})
    episodes = _episodes(corpus, "validation", operator, fixed, Team())
    count = max(1, _VALIDATION_QUERIES // (training.episodes * training.queries))
    if operator.serves_any_layout:
        count = max(count, min(len(tasks), _MOST_VALIDATION_STEPS))
    return [episodes[index] for index in range(count)]


def _conclude(
    learner: Learner, examples: Examples, training: TrainingSettings
) -> tuple[ScoreOperator, dict[str, Any]]:
    """Calibrate the averaged weights that validated best, or the last ones."""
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

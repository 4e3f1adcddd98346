"""The training loop: steps until the budget is spent, with records, validation and checkpoints."""

import math
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field

import torch
from torch import Tensor

from fieldgen.core.devices import use_device
from fieldgen.core.errors import FieldgenError
from fieldgen.core.progress import progress_bar
from fieldgen.datasets import Episode, Episodes
from fieldgen.models import ScoreOperator
from fieldgen.models.run_folder import RunFolder, read_tensors, write_tensors
from fieldgen.training._log import Log
from fieldgen.training._processes import Team, stop_requests
from fieldgen.training.learner import Learner

_STEPS_A_RECORD = 25
_VALIDATIONS = 10


def batches(episodes: Episodes, first_step: int, device: torch.device) -> Generator[Episode, None, None]:
    """Batches from `first_step` on, drawn one ahead in a thread.

    Unlike a worker process, a thread outlives a SIGTERM to the whole job, and needs no guard in a script.
    """
    stream = episodes.stream(first_step)

    def draw() -> Episode:
        batch = next(stream)
        if device.type == "cpu":
            return batch
        return batch.map(lambda part: part.contiguous().pin_memory())

    with ThreadPoolExecutor(1, initializer=use_device, initargs=(device,)) as thread:
        coming = thread.submit(draw)
        while True:
            batch, coming = coming.result(), thread.submit(draw)
            yield batch


@dataclass
class Loop:
    """Trains `learner`, from the folder's checkpoint if it has one."""

    learner: Learner
    episodes: Episodes
    validation: Sequence[Episode]
    folder: RunFolder
    team: Team = field(default_factory=Team)
    log: Log | None = field(default=None, init=False)

    def run(self, tensorboard: bool, show_progress: bool) -> None:
        """Spend the budget. After Ctrl-C or SIGTERM, save a checkpoint and raise KeyboardInterrupt."""
        learner = self.learner
        if self.folder.checkpoint.exists():
            remedy = "To train from the start, pass --overwrite, or if you did, delete that file."
            learner.resume(read_tensors(self.folder.checkpoint, remedy))
            if self.validation and math.isfinite(learner.best_loss):
                # Another release or device may have measured it, on a scale that later losses cannot beat.
                learner.best_loss = self._validation_loss(learner.best)
        if self.team.leads:
            self.log = Log(self.folder, learner.step, tensorboard)
        try:
            self._take_steps(show_progress)
        finally:
            if self.log:
                self.log.close()

    def _take_steps(self, show_progress: bool) -> None:
        learner, settings = self.learner, self.learner.settings
        progress = self._progress()
        started, saved_at = settings.now() - learner.seconds, learner.seconds
        losses: list[Tensor] = []
        note = ""
        with (
            stop_requests() as stop,
            closing(batches(self.episodes, learner.step, learner.device)) as stream,
            progress_bar("Training", 1, show_progress and self.team.leads) as advance,
        ):
            advance(progress)
            while progress < 1:
                losses.append(learner.learn(next(stream), settings.rate(learner.step, progress)))
                learner.seconds, stopping = self.team.mean(settings.now() - started, stop.is_set())
                before, progress = progress, self._progress()
                validating = int(progress * _VALIDATIONS) > int(before * _VALIDATIONS)
                saving = stopping or progress == 1 or learner.seconds - saved_at > settings.checkpoint_seconds
                if validating or saving or learner.step % _STEPS_A_RECORD == 0:
                    note = self._record(losses, settings.rate(learner.step - 1, before), validating)
                    losses.clear()
                if saving:
                    saved_at = learner.seconds
                    if self.team.leads:
                        write_tensors(self.folder.checkpoint, learner.state())
                if stopping:
                    raise KeyboardInterrupt
                advance(progress - before, note)

    def _progress(self) -> float:
        learner = self.learner
        return min(
            1, learner.settings.progress(learner.step, learner.seconds, learner.model.calibration_share)
        )

    def _record(self, losses: list[Tensor], rate: float, validating: bool) -> str:
        learner = self.learner
        (loss,) = self.team.mean(float(torch.stack(losses).mean()))
        values = {"seconds": round(learner.seconds, 2), "loss": loss, "learning_rate": rate}
        if validating and self.validation:
            values["validation_loss"] = self._validation_loss(learner.average)
        weights = torch.nn.utils.get_total_norm(learner.model.parameters())
        if not all(map(math.isfinite, [*values.values(), float(weights)])):
            raise FieldgenError(
                f"The loss stopped being finite by step {learner.step}. Lower the learning rate, and check "
                "the family with `fieldgen info`."
            )
        if "validation_loss" in values:
            learner.keep_if_best(values["validation_loss"])
        if self.log:
            self.log.record(learner.step, values)
            if validating:
                shown = self.validation[0] if self.validation else self.episodes[0]
                self.log.picture(learner.step, learner.average, shown.to(learner.device))
        return f"step {learner.step}, loss {loss:.4f}"

    @torch.no_grad()
    def _validation_loss(self, model: ScoreOperator) -> float:
        device = self.learner.device
        with self.learner.precision():
            return float(torch.stack([model.loss(batch.to(device)) for batch in self.validation]).mean())

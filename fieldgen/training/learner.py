"""A model with its optimisers and averaged weights: everything that a checkpoint holds."""

import copy
import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from fieldgen.core.devices import mixed_precision
from fieldgen.datasets import Episode
from fieldgen.models import ScoreOperator
from fieldgen.models.optimisers import move_average, optimisers_for, take_step
from fieldgen.models.run_folder import restore
from fieldgen.training._gradients import SharedGradients
from fieldgen.training.settings import TrainingSettings

# The average weights step s by s to this power (Karras et al. 2024), so it spans about the last
# twentieth of a run, however long the run is.
_AVERAGE_POWER = 16


class Learner:
    """Takes optimisation steps. None of them waits for the device."""

    def __init__(self, model: ScoreOperator, settings: TrainingSettings, device: torch.device) -> None:
        self.model, self.settings, self.device = model.to(device), settings, device
        self.average = copy.deepcopy(model).eval().requires_grad_(False)
        self.best = copy.deepcopy(self.average)
        self.best_loss = float("inf")
        self.optimisers = optimisers_for(model, settings.optimiser == "muon", settings.weight_decay)
        self.step, self.seconds = 0, 0.0
        if settings.compile:
            model.compile_network()
        self._loss: nn.Module = model
        self._shared = None
        if torch.distributed.is_initialized():
            # Buffers never change in training. Older releases of torch lack this argument's new name.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*broadcast_buffers")
                self._loss = nn.parallel.DistributedDataParallel(
                    model, broadcast_buffers=False, find_unused_parameters=model.has_idle_weights
                )
        elif device.type == "cpu" and model.trains_in_threads and not settings.compile:
            self._shared = SharedGradients(model, self.precision)

    def precision(self) -> AbstractContextManager[Any]:
        """The context in which to compute a loss."""
        on_cpu = self.model.trains_in_cpu_bfloat16
        return mixed_precision(self.device, on_cpu) if self.settings.bfloat16 else nullcontext()

    def learn(self, batch: Episode, rate: float) -> Tensor:
        """Take one step, and return its loss."""
        if self._shared and self._shared.parts(batch) > 1:
            return self._shared.step(batch, lambda: self.update(rate))
        with self.precision():
            loss = self._loss(batch.to(self.device))
        loss.backward()
        self.update(rate)
        return loss.detach()

    def update(self, rate: float) -> None:
        """Follow the gradients that the weights hold."""
        take_step(self.model, self.optimisers, rate)
        self.step += 1
        move_average(self.average, self.model, 1 - (1 - 1 / self.step) ** (_AVERAGE_POWER + 1))

    def keep_if_best(self, validation_loss: float) -> None:
        """Remember the averaged weights if they have the lowest validation loss so far."""
        if validation_loss < self.best_loss:
            self.best_loss = validation_loss
            self.best.load_state_dict(self.average.state_dict())

    def _copies(self) -> dict[str, ScoreOperator]:
        return {"model": self.model, "average": self.average, "best": self.best}

    def state(self) -> dict[str, Tensor]:
        """All that is needed to go on, as named tensors."""
        state = {"counters": torch.tensor([self.step, self.seconds, self.best_loss], dtype=torch.float64)}
        for prefix, model in self._copies().items():
            state |= {f"{prefix}/{name}": value for name, value in model.state_dict().items()}
        for number, optimiser in enumerate(self.optimisers):
            for index, values in optimiser.state_dict()["state"].items():
                state |= {f"optimiser{number}/{index}/{name}": value for name, value in values.items()}
        return state

    def resume(self, state: Mapping[str, Tensor]) -> None:
        """Take up a state that `state` returned."""

        def under(prefix: str) -> dict[str, Tensor]:
            return {
                name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)
            }

        step, self.seconds, self.best_loss = state["counters"].tolist()
        self.step = int(step)
        for prefix, model in self._copies().items():
            restore(model, under(f"{prefix}/"))
        for number, optimiser in enumerate(self.optimisers):
            indices = {name.split("/")[0] for name in under(f"optimiser{number}/")}
            saved = {int(index): under(f"optimiser{number}/{index}/") for index in indices}
            optimiser.load_state_dict({**optimiser.state_dict(), "state": saved})

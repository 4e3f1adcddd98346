"""How a model is trained."""

from time import monotonic, process_time
from typing import Any, Literal, Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from fieldgen.datasets.episodes.settings import EpisodeSettings


class TrainingSettings(EpisodeSettings):
    """The budget, the episodes and the optimiser."""

    minutes: PositiveFloat | None = None
    steps: PositiveInt | None = None
    clock: Literal["wall", "cpu"] = "wall"
    """`cpu` counts minutes of the process's CPU time, which a busy machine does not use up."""
    optimiser: Literal["muon", "adam"] = "muon"
    learning_rate: PositiveFloat = 0.004
    weight_decay: NonNegativeFloat = 0.02
    schedule: Literal["decay", "constant"] = "decay"
    """`decay` warms up, holds, and falls linearly to zero over the last 70% of the budget."""
    compile: bool = False
    bfloat16: bool = True
    """Whether the network may train in bfloat16, where that is faster."""
    checkpoint_seconds: NonNegativeFloat = 30.0
    """The most work that a kill can lose."""

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if (self.minutes is None) == (self.steps is None):
            raise ValueError("Give one budget: minutes or steps, not both.")
        return self

    def of_episodes(self) -> dict[str, Any]:
        """The settings that `Episodes` takes."""
        return self.model_dump(include=set(EpisodeSettings.model_fields))

    def now(self) -> float:
        """Seconds on the clock that the budget is counted by."""
        return process_time() if self.clock == "cpu" else monotonic()

    def progress(self, step: int, seconds: float, kept_back: float) -> float:
        """The share of the budget that is spent, with a share of the minutes kept back for later work."""
        return seconds / (60 * self.minutes * (1 - kept_back)) if self.minutes else step / (self.steps or 1)

    def rate(self, step: int, progress: float) -> float:
        """The learning rate."""
        if self.schedule == "constant":
            return self.learning_rate
        return self.learning_rate * min(1, (step + 1) / 30, (1 - progress) / 0.7)

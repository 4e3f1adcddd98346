"""How a model is trained."""

from time import monotonic, process_time
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from fieldgen.core.settings import Settings

_ContextSizes = Annotated[tuple[Annotated[int, Field(ge=2)], ...], Field(min_length=1)]


class TrainingSettings(Settings):
    """The budget, the episodes and the optimiser."""

    minutes: PositiveFloat | None = None
    steps: PositiveInt | None = None
    clock: Literal["wall", "cpu"] = "wall"
    """`cpu` counts minutes of the process's CPU time, which a busy machine does not use up."""
    seed: NonNegativeInt = 0
    episodes: PositiveInt = 4
    """Episodes a step, over all processes."""
    queries: PositiveInt = 8
    """Query fields an episode."""
    context_sizes: _ContextSizes = (4, 8, 16, 32, 32, 64)
    """Each step draws one of these."""
    augment: bool = True
    """Whether to apply the family's symmetries to each field."""
    vary_tasks: bool = False
    """Whether to mirror and negate whole episodes into new tasks, for a model that serves any layout."""
    optimiser: Literal["muon", "adam"] = "muon"
    learning_rate: PositiveFloat = 0.004
    weight_decay: NonNegativeFloat = 0.02
    schedule: Literal["decay", "constant"] = "decay"
    """`decay` warms up, holds, and falls linearly to zero over the last 70% of the budget."""
    compile: bool = False
    bfloat16: bool = True
    """Whether the network may train in bfloat16, where that is faster."""
    memory_gb: NonNegativeFloat = 1.0
    """Training fields are held in memory up to this size, and beyond it read ahead in lots of this size."""

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if (self.minutes is None) == (self.steps is None):
            raise ValueError("Give one budget: minutes or steps, not both.")
        return self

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

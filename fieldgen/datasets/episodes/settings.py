"""How episodes are drawn."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from fieldgen.core.settings import Settings

_ContextSizes = Annotated[tuple[Annotated[int, Field(ge=2)], ...], Field(min_length=1)]


class EpisodeSettings(Settings):
    """The sizes of a step's episodes, and how their fields are varied."""

    seed: NonNegativeInt = 0
    episodes: PositiveInt = 4
    """Episodes a step, over all processes."""
    queries: PositiveInt = 8
    """Query fields an episode."""
    context_sizes: _ContextSizes = (4, 8, 16, 32, 32, 64)
    """Each step draws one of these."""
    usual_values: PositiveInt | None = None
    """If given, `episodes` and `queries` hold for fields of this many values. Larger ones come in fewer."""
    family_shares: tuple[PositiveFloat, ...] | None = None
    """Each family's share of the steps. By default it grows as the root of its number of tasks."""
    one_noise_level: bool = False
    """Whether the queries of an episode share their noise level."""
    augment: bool = True
    """Whether to apply the task's symmetries to each field."""
    vary_tasks: bool = False
    """Whether to mirror, negate and cut whole episodes into new tasks."""
    memory_gb: NonNegativeFloat = 1.0
    """Fields are held in memory up to this size, and beyond it read ahead in lots of this size."""

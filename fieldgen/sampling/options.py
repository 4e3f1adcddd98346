"""How a model is fitted to a context."""

from dataclasses import dataclass
from numbers import Integral

from fieldgen.core.errors import FieldgenError, unknown

CHANNELS_OF = {"vorticity": 1, "velocity": 2}


@dataclass(frozen=True)
class Options:
    """The keyword arguments that `Generator.fit`, `sample` and `save` share."""

    periodic: bool | None = None
    """Whether the grid wraps round. By default the DataArray's attribute or the fields' edges tell."""
    mask_missing: bool = False
    """Mask every cell that is ever NaN, and leave out blank fields. By default such gaps are filled."""
    is_observed: bool = False
    """The fields are those whose gaps are to be reconstructed, and then a single one will do."""
    tune: int = 0
    """First refine a copy of the model on the context, for up to this many steps."""
    from_nothing: bool = False
    """Tune a network with random weights, which shows what the model's training adds."""
    quantity: str | None = None
    """Either "vorticity" or "velocity". It marks the samples for the scores of turbulence."""
    sampler: str | None = None
    """Either "multistep" or "euler-maruyama". By default whichever suits the model's recipe."""
    steps: int | None = None
    """Network evaluations a field."""
    layers: int | None = None
    """Cut a stack of score-denoising layers short after this many."""
    loops: int | None = None
    """Run each score-denoising layer this many times."""

    def __post_init__(self) -> None:
        if not isinstance(self.tune, Integral) or self.tune < 0:
            raise FieldgenError(f"tune is {self.tune!r}. Give a whole number of steps, such as 300, or 0.")
        if self.from_nothing and not self.tune:
            raise FieldgenError(
                "A network with random weights needs steps to learn in. Give tune, such as 300."
            )
        if self.steps is not None and (not isinstance(self.steps, Integral) or self.steps < 1):
            raise FieldgenError(f"steps is {self.steps!r}. Give a whole number, 1 or more.")
        if self.quantity not in (None, *CHANNELS_OF):
            raise unknown("quantity", self.quantity, CHANNELS_OF)

    def check_channels(self, count: int) -> None:
        if self.quantity and count != CHANNELS_OF[self.quantity]:
            raise FieldgenError(
                f"A {self.quantity} has {CHANNELS_OF[self.quantity]} channel(s), and the context {count}. "
                "Choose them with --variable, or leave --quantity out."
            )

"""Frames: the coordinates, fitted to a context, that a model diffuses in."""

from torch import Tensor

from fieldgen.models._base import Frame, Layout
from fieldgen.models.frames.periodic import PeriodicFrame
from fieldgen.models.frames.regional import RegionalFrame
from fieldgen.models.frames.standard import StandardFrame

FRAMES: dict[str, type[Frame]] = {
    "standard": StandardFrame,
    "periodic": PeriodicFrame,
    "regional": RegionalFrame,
}


def whitening_frame(layout: Layout) -> type[PeriodicFrame] | type[RegionalFrame]:
    """The kind of whitening that suits a family's grid."""
    return PeriodicFrame if layout.periodic else RegionalFrame


def spectral_shape(context: Tensor, layout: Layout) -> Tensor:
    """A few numbers for each context, to tell whether it is like those that a model was trained on."""
    return whitening_frame(layout)(context, layout).summary

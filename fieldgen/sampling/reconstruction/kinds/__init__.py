"""The kinds of observation. A new one is a subclass of `Observations`, and a line in `KINDS`."""

from typing import Any

from fieldgen.sampling.reconstruction._observations import Observations
from fieldgen.sampling.reconstruction._target import Target
from fieldgen.sampling.reconstruction.kinds._corrected import Corrected, Projection
from fieldgen.sampling.reconstruction.kinds._gridded import Gridded
from fieldgen.sampling.reconstruction.kinds._operator import Measured, Measurements
from fieldgen.sampling.reconstruction.kinds._stations import Stations

KINDS: list[type[Observations]] = [Gridded, Stations, Measured, Corrected]
"""Of those that accept some observations, the last one reads them."""


def read_observations(observed: Any, target: Target, noise: Any = None) -> Observations:
    return next(kind for kind in reversed(KINDS) if kind.accepts(observed))(observed, target, noise)


__all__ = ["KINDS", "Corrected", "Gridded", "Measurements", "Projection", "read_observations"]

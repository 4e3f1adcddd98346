"""What a build needs to know about one task."""

import hashlib
import struct
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveFloat

from fieldgen.core.settings import Settings
from fieldgen.solvers import Equation

Presets = Mapping[str, Mapping[str, Any]]


class System(Settings):
    """An equation on a periodic square, with its random start. One instance is one task.

    A subclass declares its parameters as annotated attributes with defaults, which a specification can then
    set or sweep. `time` is when a field is taken, or the shortest spin-up of a stationary task.
    """

    time: PositiveFloat = 1.0

    # Named specifications. Where there is one called quick, a build starts from it.
    presets: ClassVar[Presets] = {}
    # Other names under which a split may list a parameter's values.
    plurals: ClassVar[Mapping[str, str]] = {}
    # The least ratio of the solver's side to the stored side. At 3/2, dealiasing empties no stored mode.
    oversampling: ClassVar[float] = 1.5

    @abstractmethod
    def equation(self) -> Equation:
        """The equation at these parameters."""

    @abstractmethod
    def initial(self, rng: np.random.Generator) -> np.ndarray:
        """One start ([channel,] y, x), on any grid. It is resampled to the solver's."""

    def points(self) -> float:
        """The side of a grid that resolves the fields."""
        return 0

    def symmetries(self) -> tuple[str, ...]:
        """Which of shift_x, shift_y, flip_x, flip_y and transpose leave the distribution unchanged.

        A build tests them before it simulates.
        """
        return ()

    def fixed_step(self) -> float | None:
        """The solver's `dt`, which a flow needs if its forcing is a function of time."""
        return None

    def relaxation(self) -> float:
        """The least spin-up that a stationary task needs, whatever `time` is."""
        return 0

    def stream(self, name: str, keys: tuple[str, ...]) -> tuple[int, ...]:
        """The key for a task's random numbers, from its equation's name and the parameters that name it."""
        digest = hashlib.sha256(repr([name, *((key, getattr(self, key)) for key in keys)]).encode())
        return struct.unpack_from("<II", digest.digest())

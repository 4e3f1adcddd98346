"""Record a pointwise function as a list of operations, which each back end then runs in its own way.

The function is called with `Term`s in place of fields. Its numbers are kept apart from its operations, so
functions that differ only in their numbers share one piece of compiled code.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from fieldgen.core.errors import FieldgenError
from fieldgen.solvers._arrays import as_number
from fieldgen.solvers._parameters import USE_TORCH

# The numpy functions that a pointwise function may call, besides its arithmetic.
FUNCTIONS = ("absolute", "sqrt", "exp", "log", "sin", "cos", "tanh", "minimum", "maximum", "power")
OPERATIONS = ("add", "subtract", "multiply", "divide", "negative", *FUNCTIONS)
_LARGEST_UNROLLED_POWER = 16
_NOISE = "For noise, give the equation forcing=RandomForcing(...)."
_ALLOWED = f"Use arithmetic, real numbers and numpy's {', '.join(FUNCTIONS)}. {_NOISE}"


@dataclass(frozen=True)
class Program:
    """Values are numbered: first the inputs, then one for each operation.

    An operation is a numpy function's name and the numbers of its arguments. The operation "constant" takes
    the next of the function's numbers.
    """

    inputs: int
    operations: tuple[tuple[str, tuple[int, ...]], ...]
    results: tuple[int, ...]

    def run(self, fields: Sequence[Any], constants: Sequence[Any], apply: Callable[..., Any]) -> list[Any]:
        """The results, where `apply(name, *arguments)` carries out one operation."""
        values, remaining = list(fields), iter(constants)
        for name, arguments in self.operations:
            values.append(
                next(remaining) if name == "constant" else apply(name, *(values[i] for i in arguments))
            )
        return [values[index] for index in self.results]


def apply(library: Any, name: str, *arguments: Any) -> Any:
    """Carry out one operation in numpy or torch."""
    return getattr(library, "pow" if name == "power" else name)(*arguments)


def record(function: Callable[..., Any], inputs: int) -> tuple[Program, list[Any]]:
    """The operations and the numbers, which may be tensors, of a function of `inputs` fields."""
    (program, constants), (again, others) = _record(function, inputs), _record(function, inputs)
    if program != again or list(map(as_number, constants)) != list(map(as_number, others)):
        raise FieldgenError(
            "pointwise gives another result each time it is called, but it is recorded before the first "
            f"step, so what it draws or counts would stay frozen. {_NOISE}"
        )
    return program, constants


def _record(function: Callable[..., Any], inputs: int) -> tuple[Program, list[Any]]:
    tape = _Tape(inputs)
    try:
        returned = function(*(Term(tape, index) for index in range(inputs)))
    except (TypeError, AttributeError) as error:
        raise FieldgenError(f"pointwise failed on {inputs} field(s): {error}. {_ALLOWED}") from error
    except RuntimeError as error:
        raise FieldgenError(f"pointwise failed: {error} {USE_TORCH}") from error
    results = tuple(map(tape.index, returned if isinstance(returned, list | tuple) else [returned]))
    if not results:
        raise FieldgenError("pointwise returned nothing. Return at least one field.")
    return Program(inputs, tuple(tape.operations), results), tape.constants


class _Tape:
    def __init__(self, inputs: int) -> None:
        self.inputs = inputs
        self.operations: list[tuple[str, tuple[int, ...]]] = []
        self.constants: list[Any] = []

    def add(self, name: str, *arguments: Any) -> "Term":
        self.operations.append((name, tuple(map(self.index, arguments))))
        return Term(self, self.inputs + len(self.operations) - 1)

    def index(self, value: Any) -> int:
        if isinstance(value, Term):
            return value.index
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value.item()
        if not (isinstance(number := as_number(value), Real) and np.isfinite(float(number))):
            found = repr(value) if np.isscalar(value) else f"a value of type {type(value).__name__}"
            raise FieldgenError(f"pointwise uses {found}, which is no finite real number. {_ALLOWED}")
        self.constants.append(value)
        return self.add("constant").index


def _operator(name: str, reflected: bool = False) -> Callable[..., "Term"]:
    return lambda term, *others: term.tape.add(name, *((*others, term) if reflected else (term, *others)))


class Term:
    """Stands for a field while a pointwise function is recorded."""

    def __init__(self, tape: _Tape, index: int) -> None:
        self.tape, self.index = tape, index

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __neg__, __abs__, __rpow__ = _operator("negative"), _operator("absolute"), _operator("power", True)

    def __pos__(self) -> "Term":
        return self

    def __pow__(self, exponent: Any) -> "Term":
        if not (isinstance(exponent, Real) and exponent in range(1, _LARGEST_UNROLLED_POWER + 1)):
            return self.tape.add("power", self, exponent)
        if exponent == 1:
            return self
        root = self ** (exponent // 2)
        return root * root * self if exponent % 2 else root * root

    def __bool__(self) -> bool:
        raise TypeError("a field cannot decide an `if`")

    def __eq__(self, other: object) -> bool:
        raise TypeError("fields cannot be compared")

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError("it treats a field as a whole array")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: Any, **options: Any) -> "Term":
        name = ufunc.__name__
        if name == "square":
            return self**2
        if name == "power" and arguments[0] is self:
            return self ** arguments[1]
        if name not in OPERATIONS or method != "__call__" or options:
            raise TypeError(f"np.{name} is not available")
        return self.tape.add(name, *arguments)

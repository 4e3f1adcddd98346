"""Divide the members of many cases into pieces, for workers to share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from dask.base import tokenize

from fieldgen.sampling.reconstruction._observations import Rows

_VALUES_A_PIECE, _FEWEST_PIECES = 2**18, 32


@dataclass(frozen=True)
class Piece:
    """Some members of some cases, which one worker draws."""

    cases: dict[int, Rows]
    members: range
    kriging: bool
    neighbours: dict[int, dict[int, Rows]] = field(default_factory=dict)
    """For each case, the cases just before and after it that saw what it did not."""

    def __dask_tokenize__(self) -> tuple[object, ...]:
        """What tells it from other pieces, so that work is resumed only with the same observations."""
        each = (pair for cases in (self.cases, *self.neighbours.values()) for pair in cases.items())
        rows = [(case, one.values, one.errors, one.versions, one.fingerprint) for case, one in each]
        return tokenize(rows), repr(self.members), self.kriging


class Pieces(Sequence[Piece]):
    """The members run fastest. A piece's observations are read when it is asked for.

    There are many pieces, of whole batches, and the same ones however many workers there are. They leave out
    the cases for which `read` gives None.
    """

    def __init__(
        self,
        cases: Sequence[int],
        read: Callable[[int], Rows | None],
        around: Callable[[dict[int, Rows]], dict[int, dict[int, Rows]]],
        n: int,
        kriging: bool,
        batch: int,
        size: int,
    ) -> None:
        batches = min(_VALUES_A_PIECE // (batch * size), len(cases) * n // (batch * _FEWEST_PIECES))
        fields, self._kriging = batch * max(1, batches), kriging
        self.places, self.members = _divide(len(cases), max(1, fields // n)), _divide(n, fields)

        def rows_at(places: range) -> tuple[dict[int, Rows], dict[int, dict[int, Rows]]]:
            own = {cases[at]: rows for at in places if (rows := read(cases[at])) is not None}
            return own, around(own)

        self._rows_at = lru_cache(maxsize=1)(rows_at)

    def __len__(self) -> int:
        return len(self.places) * len(self.members)

    def __getitem__(self, number: Any) -> Any:
        cases, members = divmod(number, len(self.members))
        own, neighbours = self._rows_at(self.places[cases])
        return Piece(own, self.members[members], self._kriging, neighbours)


def _divide(count: int, size: int) -> list[range]:
    return [range(start, min(start + size, count)) for start in range(0, count, size)]

"""Draw the members of cases, in batches that may span several cases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from dask.base import tokenize
from torch import Tensor

from fieldgen.core.errors import FieldgenError
from fieldgen.sampling.reconstruction._bounds import Bounds
from fieldgen.sampling.reconstruction._observations import Rows
from fieldgen.sampling.reconstruction._posterior import Group, Steering, krige
from fieldgen.sampling.reconstruction._prior import Prior
from fieldgen.sampling.reconstruction._system import System, in_working_units

MOST_MEMBERS = 2**24
_VALUES_A_BATCH = {"cpu": 2**14, "cuda": 2**20}
_PILOT_VALUES, _MOST_IN_PILOT = 2**15, 64
_NOISE_STREAM, _PILOT_STREAM, _ERROR_STREAM = 0, 1, 3


@dataclass(frozen=True)
class Piece:
    """Some members of some cases, which one worker draws."""

    cases: dict[int, Rows]
    members: range
    kriging: bool

    def __dask_tokenize__(self) -> tuple[object, ...]:
        """What tells it from other pieces, so that work is resumed only with the same observations."""
        rows = [(case, one.values, one.errors, one.fingerprint) for case, one in self.cases.items()]
        return tokenize(rows), repr(self.members), self.kriging


class Members:
    """Each member has its own random generator, which the seed, its case and its number choose.

    Those of the first case are the generators of `Generator.sample`.
    """

    def __init__(self, prior: Prior, bounds: Bounds, wraps: tuple[bool, bool], seed: int) -> None:
        self._prior, self._bounds, self._wraps, self.seed = prior, bounds, wraps, seed
        self.batch_size = max(1, _VALUES_A_BATCH[prior.device.type] // prior.size)
        self._system: System | None = None
        self.device = prior.device

    @torch.no_grad()
    def prepare(self, kriging: bool) -> None:
        """Do the work that all pieces of one method share. Call it before they are handed out."""
        if not kriging:
            self._prior.prepare()
        if kriging not in self._bounds.traces:
            self._bounds.traces[kriging] = self._find_traces(kriging)

    @torch.no_grad()
    def draw(self, piece: Piece) -> np.ndarray:
        """Fields in physical units, as (case, member, cell). Several threads may call it at once."""
        fields = np.empty((len(piece.cases), len(piece.members), self._prior.size), np.float32)
        wanted, flat = self._wanted(piece.cases, piece.members), fields.reshape(-1, self._prior.size)
        for start in range(0, len(flat), self.batch_size):
            batch = list(islice(wanted, self.batch_size))
            flat[start : start + len(batch)] = self._batch(batch, piece.kriging)
        for members, rows in zip(fields, piece.cases.values(), strict=True):
            members[:] = self._bounds.settle(members, rows, self._bounds.traces[piece.kriging])
        return fields

    def _wanted(
        self, cases: dict[int, Rows], members: range
    ) -> Iterator[tuple[int, System | None, np.ndarray]]:
        """Each member's key, system and observed values. Cases that were observed alike share a system."""
        system = self._system
        for case, given in cases.items():
            rows = in_working_units(given, self._prior) if len(given.values) else given
            if len(rows.values) and not (system and system.serves(rows)):
                system = self._system = System(rows, self._prior, self._wraps)
            for member in members:
                yield case * MOST_MEMBERS + member, system if len(rows.values) else None, rows.values

    def _batch(self, batch: Sequence[tuple[int, System | None, np.ndarray]], kriging: bool) -> np.ndarray:
        fields = np.empty((len(batch), self._prior.size), np.float32)
        by_system: dict[System | None, list[int]] = {}
        for place, (_, system, _) in enumerate(batch):
            by_system.setdefault(system, []).append(place)
        if unobserved := by_system.pop(None, None):
            keys = [batch[place][0] for place in unobserved]
            fields[unobserved] = self._unobserved(self._noise(keys, _NOISE_STREAM, self.seed), kriging)
        order: list[int] = []
        groups = []
        for system, places in by_system.items():
            assert system is not None
            values = np.stack([batch[place][2] for place in places])
            groups.append(Group(system, slice(len(order), len(order) + len(places)), values))
            order += places
        if order:
            fields[order] = self._observed([batch[place][0] for place in order], groups, kriging)
        return fields

    def _observed(self, keys: Sequence[int], groups: Sequence[Group], kriging: bool) -> np.ndarray:
        def errors(field: int, count: int) -> np.ndarray:
            return np.random.default_rng([keys[field], _ERROR_STREAM, self.seed]).standard_normal(count)

        noise = self._noise(keys, _NOISE_STREAM, self.seed)
        if kriging:
            return self._physical(krige(groups, noise, errors))
        steering = Steering(groups)
        return self._physical(steering.finish(self._prior.integrate(noise, steering)))

    def _unobserved(self, noise: Tensor, kriging: bool) -> np.ndarray:
        return self._physical(noise if kriging else self._prior.integrate(noise, None))

    def _noise(self, keys: Sequence[int], stream: int, seed: int) -> Tensor:
        generators = (np.random.default_rng([key, stream, seed]) for key in keys)
        values = np.stack([random.standard_normal(self._prior.size, np.float32) for random in generators])
        return torch.from_numpy(values).to(self._prior.device)

    def _physical(self, latents: Tensor) -> np.ndarray:
        fields = self._prior.physical(self._prior.mean + self._prior.colour(latents)).astype(np.float32)
        if not np.isfinite(fields).all():
            raise FieldgenError(
                "The members stopped being finite. Check the observations for codes such as -9999 and for "
                "other units, or give them some --noise."
            )
        return fields

    def _find_traces(self, kriging: bool) -> np.ndarray:
        def pilot() -> np.ndarray:
            keys, size = range(np.clip(_PILOT_VALUES // self._prior.size, 1, _MOST_IN_PILOT)), self.batch_size
            noises = (self._noise(keys[start : start + size], _PILOT_STREAM, 0) for start in keys[::size])
            return np.concatenate([self._unobserved(noise, kriging) for noise in noises])

        return self._bounds.find_traces(pilot)

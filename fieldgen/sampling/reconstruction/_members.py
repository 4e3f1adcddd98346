"""Draw the members of cases, in batches that may span several cases."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from fieldgen.core.devices import Batches
from fieldgen.core.errors import FieldgenError
from fieldgen.sampling.reconstruction._anomalies import Anomalies
from fieldgen.sampling.reconstruction._climatology import Climatology
from fieldgen.sampling.reconstruction._observations import Rows
from fieldgen.sampling.reconstruction._pieces import Piece
from fieldgen.sampling.reconstruction._posterior import ROUGH_TOLERANCE, Group, Steering, krige
from fieldgen.sampling.reconstruction._system import System, in_working_units
from fieldgen.sampling.record.dates import Dates

MOST_MEMBERS = 2**24
_VALUES_A_BATCH = {"cpu": 2**14, "cuda": 2**20}
_PILOTS = {False: (2**15, 1, 64), True: (2**19, 32, 1024)}
"""For the model and for kriging: how many values the maps of rain are fitted to, from how few and how many
fields. The model's are costly."""
_NOISE_STREAM, _PILOT_STREAM, _ERROR_STREAM, _VERSION_STREAM = 0, 1, 3, 6
_Wanted = tuple[int, System | None, np.ndarray]
"""A member's key, its system and its observed values."""


class _Seen(NamedTuple):
    """The members with these keys, and what they observe: as it is, and as anomalies."""

    keys: list[int]
    climatology: Climatology
    rows: Rows
    inner: Rows


class Members:
    """Each member has its own random generator, which the seed, its case and its number choose.

    Those of the first case are the generators of `Generator.sample`.
    """

    def __init__(self, anomalies: Anomalies, dates: Dates | None, seed: int) -> None:
        self._anomalies, self._prior, self._dates, self.seed = anomalies, anomalies.prior, dates, seed
        self.batch_size = max(1, _VALUES_A_BATCH[self._prior.device.type] // self._prior.size)
        self._batches = Batches(self.batch_size, self._prior.device)
        self._last: list[System | None] = [None]
        """The last system, which the copies of these members share."""
        self._given: Mapping[int, np.ndarray] = {}
        self.device, self._temperature = self._prior.device, torch.ones(())

    def at(self, temperature: np.ndarray) -> Self:
        """The same, where observed members start from noise of this size in each channel."""
        other, cells = copy.copy(self), self._prior.size // len(temperature)
        other._temperature = torch.from_numpy(temperature.repeat(cells)).float()
        return other

    def starting_from(self, noises: Mapping[int, np.ndarray]) -> Self:
        """The same, where the members with some keys start from this noise on the grid."""
        other = copy.copy(self)
        other._given = noises
        return other

    @torch.no_grad()
    def prepare(self, kriging: bool) -> None:
        """Do the work that all pieces of one method share. Call it before they are handed out."""
        if not kriging:
            self._prior.prepare()
        if kriging not in self._anomalies.rain_maps:
            self._anomalies.rain_maps[kriging] = self._anomalies.map_rain(
                kriging, lambda: self._pilot(kriging)
            )

    @torch.no_grad()
    def draw(self, piece: Piece, moves: Mapping[int, Tensor] | None = None) -> np.ndarray:
        """Fields in physical units, as (case, member, cell). Several threads may call it at once.

        `moves` are added to the first noise of the members with these keys.
        """
        seen = [one for case, rows in piece.cases.items() for one in self._seen(case, rows, piece)]
        fields = np.empty((len(piece.cases), len(piece.members), self._prior.size), self._anomalies.dtype)
        flat, wanted = fields.reshape(-1, self._prior.size), self._wanted(seen)
        for start in range(0, len(flat), self.batch_size):
            batch = list(islice(wanted, self.batch_size))
            flat[start : start + len(batch)] = self._in_parts(batch, piece.kriging, moves or {})
        rain, start = self._anomalies.rain_maps[piece.kriging], 0
        for keys, climatology, rows, inner in seen:
            members = flat[start : (start := start + len(keys))]
            # Each member strays from a noisy observation by as many errors as its anomaly does.
            misfit = (inner.observe(members) - inner.values) / np.where(
                inner.errors > 0, inner.errors, np.inf
            )
            physical = climatology.fields(rain.fields(members))
            members[:] = self._anomalies.bounds.settle(physical, rows, rows.values + rows.errors * misfit)
        return fields

    @torch.no_grad()
    def kriged_change(self, case: int, rows: Rows, piece: Piece) -> Tensor:
        """What any case's observations would change in the first noise of a piece's members."""
        keys, systems, values = zip(*self._wanted(self._seen(case, rows, piece)), strict=True)
        noise = self._noise(keys, _NOISE_STREAM, self.seed) * self._temperature.to(self.device)
        groups = (
            [Group(systems[0], slice(0, len(keys)), self._prior.tensor(np.stack(values)))]
            if systems[0]
            else []
        )
        return krige(groups, noise, partial(self._errors, keys), ROUGH_TOLERANCE) - noise

    def _seen(self, case: int, given: Rows, piece: Piece) -> Iterator[_Seen]:
        """A case's members, all at once unless each takes its own version of the observations."""
        climatology = self._anomalies.climatology(self._dates and self._dates[case : case + 1])
        rain, members = self._anomalies.rain_maps[piece.kriging], piece.members
        first = int(np.random.default_rng([case, _VERSION_STREAM, self.seed]).integers(MOST_MEMBERS))
        for some in [members] if given.versions is None else [range(one, one + 1) for one in members]:
            rows = climatology.unwrapped(given.of_member(first + some[0]))
            keys = [case * MOST_MEMBERS + member for member in some]
            yield _Seen(keys, climatology, rows, rain.rows(climatology.observed_anomalies(rows)))

    def _wanted(self, seen: Iterable[_Seen]) -> Iterator[_Wanted]:
        """Members that were observed alike share a system."""
        system = self._last[0]
        for keys, *_, given in seen:
            rows = in_working_units(given, self._prior) if len(given.values) else given
            if len(rows.values) and not (system and system.serves(rows)):
                system = self._last[0] = System(rows, self._prior, self._anomalies.wraps)
            for key in keys:
                yield key, system if len(rows.values) else None, rows.values

    def _in_parts(self, batch: Sequence[_Wanted], kriging: bool, moves: Mapping[int, Tensor]) -> np.ndarray:
        parts = self._batches.map(lambda part: self._batch(batch[part], kriging, moves), len(batch))
        return np.concatenate(parts)

    def _batch(self, batch: Sequence[_Wanted], kriging: bool, moves: Mapping[int, Tensor]) -> np.ndarray:
        def first_noise(places: list[int], temperature: Tensor) -> Tensor:
            keys = [batch[place][0] for place in places]
            noise = self._noise(keys, _NOISE_STREAM, self.seed) * temperature.to(self.device)
            return torch.stack([one + moves.get(key, 0) for key, one in zip(keys, noise, strict=True)])

        fields = np.empty((len(batch), self._prior.size), np.float32)
        by_system: dict[System | None, list[int]] = {}
        for place, (_, system, _) in enumerate(batch):
            by_system.setdefault(system, []).append(place)
        if unobserved := by_system.pop(None, None):
            fields[unobserved] = self._unobserved(first_noise(unobserved, torch.ones(())), kriging)
        order: list[int] = []
        groups = []
        for system, places in by_system.items():
            assert system is not None
            values = self._prior.tensor(np.stack([batch[place][2] for place in places]))
            groups.append(Group(system, slice(len(order), len(order) + len(places)), values))
            order += places
        if order:
            keys = [batch[place][0] for place in order]
            fields[order] = self._observed(keys, first_noise(order, self._temperature), groups, kriging)
        return fields

    def _errors(self, keys: Sequence[int], field: int, count: int) -> np.ndarray:
        return np.random.default_rng([keys[field], _ERROR_STREAM, self.seed]).standard_normal(count)

    def _observed(self, keys: list[int], noise: Tensor, groups: Sequence[Group], kriging: bool) -> np.ndarray:
        if kriging:
            return self._anomalies_of(krige(groups, noise, partial(self._errors, keys)))
        steering = Steering(groups)
        return self._anomalies_of(steering.finish(self._prior.integrate(noise, steering)))

    def _unobserved(self, noise: Tensor, kriging: bool) -> np.ndarray:
        return self._anomalies_of(noise if kriging else self._prior.integrate(noise, None))

    def _noise(self, keys: Sequence[int], stream: int, seed: int) -> Tensor:
        generators = (np.random.default_rng([key, stream, seed]) for key in keys)
        values = np.stack([random.standard_normal(self._prior.size, np.float32) for random in generators])
        noise = torch.from_numpy(values).to(self.device)
        if (gaussian := self._prior.gaussian) and (
            given := [at for at, key in enumerate(keys) if key in self._given]
        ):
            grids = noise.new_tensor(np.stack([self._given[keys[at]] for at in given]))
            noise[given] = gaussian.scales.basis.to_modes(grids).flatten(1)
        return noise

    def _anomalies_of(self, latents: Tensor) -> np.ndarray:
        fields = self._prior.physical(self._prior.mean + self._prior.colour(latents)).float().cpu().numpy()
        if not np.isfinite(fields).all():
            raise FieldgenError(
                "The members stopped being finite. Observations that contradict each other can do that. "
                "Give them some --noise."
            )
        return fields

    def _pilot(self, kriging: bool) -> np.ndarray:
        """Anomalies that are drawn with nothing observed, and whatever the seed."""
        values, fewest, most = _PILOTS[kriging]
        keys, size = range(np.clip(values // self._prior.size, fewest, most)), self.batch_size
        noises = (self._noise(keys[start : start + size], _PILOT_STREAM, 0) for start in keys[::size])
        return np.concatenate([self._unobserved(noise, kriging) for noise in noises])

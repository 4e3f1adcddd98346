"""Keep members within what their variables can be, without losing their agreement with the observations."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator, lsqr

from fieldgen.sampling.reconstruction._observations import Rows
from fieldgen.sampling.reconstruction._target import Target

_MOST_ROUNDS = 30
_ROUND_OFF = 1e-7
"""As a share of a channel's spread."""
_OPERATOR_MISFIT = 1e-3
"""As a share of the spread of what the operator sees."""
_ONSET, _ROOM = 0.85, 0.1
"""As shares of the record: where rain begins to grow as a logarithm, and the excess that is cut by a third.
They trade wild members against unobserved extremes that no member reaches."""


class Bounds:
    """Arrays run over the cells of a field, flattened from (channel, y, x)."""

    def __init__(self, target: Target, free: np.ndarray) -> None:
        """Cells that are not `free` are masked, or never change."""
        self._context, self._free, self._description = target.values, free, target.description
        self._cells, self._onset = target.valid[0].size, _ONSET * target.high
        ends = [(-np.inf, np.inf) if one.period else (one.least, one.greatest) for one in target.channels]
        self._least, self._greatest = np.array(ends, float).repeat(self._cells, 0).T
        self._spread = target.spread.repeat(self._cells)

    def settle(self, members: np.ndarray, rows: Rows, wanted: np.ndarray) -> np.ndarray:
        """Bound the members (member, cell) of one case, and then give the rows their `wanted` values."""
        bounded = self._tempered(members, rows).clip(self._least, self._greatest)
        fields = np.where(self._free, bounded, np.nan_to_num(self._context[0].ravel()))
        seen = np.zeros(len(self._free), bool) if not rows.averages else rows.operator.sum(0) > 0
        self._description.relate(self._by_channel(fields), self._by_channel(seen))
        if len(rows.values):
            fields = (self._match_averages if rows.averages else self._match_operator)(fields, rows, wanted)
            self._description.relate(self._by_channel(fields), self._by_channel(seen))
        for channel, values in zip(self._description.channels, self._by_channel(fields), strict=True):
            values[:] = channel.clip(values) if channel.period else values
        return np.where(np.isnan(self._context[0].ravel()), np.nan, fields)

    def _by_channel(self, fields: np.ndarray) -> np.ndarray:
        """A view of (..., cell) as (channel, ..., cell of the channel)."""
        return np.moveaxis(fields.reshape(*fields.shape[:-1], -1, self._cells), -2, 0)

    def _tempered(self, members: np.ndarray, rows: Rows) -> np.ndarray:
        """Rain r above h, near the record or the wettest row, becomes h + a log(1 + (r − h)/a)."""
        fields = members.copy()
        observed = self._by_channel(np.nan_to_num(rows.on_grid())).max(1)
        for channel, values, heaviest in zip(
            self._description.channels,
            self._by_channel(fields),
            np.maximum(self._onset, observed),
            strict=True,
        ):
            if channel.is_rain and heaviest > 0:
                excess, room = np.maximum(values - heaviest, 0), _ROOM * heaviest
                values += room * np.log1p(excess / room) - excess
        return fields

    def _room(self, fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's weights for falling and rising. They shrink towards a bound, so dry stays dry."""
        down = np.where(np.isfinite(self._least), fields - self._least, self._spread)
        up = np.where(np.isfinite(self._greatest), self._greatest - fields, down)
        return down.clip(0) * self._free, up.clip(0) * self._free

    def _match_averages(self, fields: np.ndarray, rows: Rows, wanted: np.ndarray) -> np.ndarray:
        """Share each row's misfit among its cells, which takes one round if no two rows share a cell."""
        least, greatest, round_off = self._least, self._greatest, _ROUND_OFF * self._spread
        wanted, totals = wanted.clip(least[rows.cells], greatest[rows.cells]), rows.operator.sum(0)
        # A gauge's error does not wet a member that is as dry as the gauge.
        wanted = np.where(rows.values <= least[rows.cells], np.minimum(wanted, rows.observe(fields)), wanted)
        # Where no cell of a row has room, its free cells move, and failing those its constant ones.
        last_resort = np.where(self._free, 1e-20 * self._spread, 0) + 1e-100
        for _ in range(_MOST_ROUNDS):
            misfit = wanted - rows.observe(fields)
            misfit *= abs(misfit) > round_off[rows.cells]
            if not misfit.any():
                break
            change = np.zeros_like(fields)
            for room, part in zip(self._room(fields), (misfit.clip(None, 0), misfit.clip(0)), strict=True):
                weights = room + last_resort
                change += weights * (part / rows.observe(weights) @ rows.operator)
            changed = np.minimum(fields + change / np.where(totals > 0, totals, 1), greatest)
            changed = np.where(changed < least + round_off, least, changed)
            fields = np.where(abs(change) > 1e-6 * round_off, changed, fields)
        return fields

    def _match_operator(self, fields: np.ndarray, rows: Rows, wanted: np.ndarray) -> np.ndarray:
        """Make the least change that the room allows, until the misfit is a small share of the spread."""
        allowed = _OPERATOR_MISFIT * np.linalg.norm(rows.observe(self._context).std(0))
        for field, values in zip(fields, wanted, strict=True):
            for _ in range(_MOST_ROUNDS):
                misfit = values - rows.operator @ field
                if (size := np.linalg.norm(misfit)) <= allowed:
                    break
                weights = np.sqrt(np.minimum(*self._room(field)))
                weighted = rows.operator @ aslinearoperator(sparse.diags_array(weights))
                change = weights * lsqr(weighted, misfit, btol=allowed / size / 2, iter_lim=_MOST_ROUNDS)[0]
                field[:] = np.where(weights > 0, (field + change).clip(self._least, self._greatest), field)
        return fields

"""Keep members within what their variable can be, without losing their agreement with the observations."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator, lsqr

from fieldgen.sampling.reconstruction._observations import Observations, Rows, Target
from fieldgen.sampling.record.limits import find_limits
from fieldgen.sampling.record.survey import Survey

_Fault = tuple[str, np.ndarray, Callable[[np.intp], str]]
_MOST_ROUNDS = 30
_ROUND_OFF = 1e-7
"""As a share of a channel's spread."""
_OPERATOR_MISFIT = 1e-3


class Bounds:
    """Arrays run over the cells of a field, flattened from (channel, y, x)."""

    def __init__(self, target: Target, survey: Survey, free: np.ndarray) -> None:
        self._context, self._names, self._free = target.values, target.names, free.reshape(target.shape)
        self._cells, limits = target.valid[0].size, find_limits(survey)
        self._low, self._high = np.nanmin(survey.low, (1, 2)), np.nanmax(survey.high, (1, 2))
        ends = np.array([(one.least, one.greatest) for one in limits], float)
        self._least, self._greatest = ends.repeat(self._cells, 0).T
        self._spread = target.spread.repeat(self._cells)
        self.traces: dict[bool, np.ndarray] = {}
        """What `find_traces` gave, with kriging and without. It serves every set of observations."""
        self._dry = np.zeros(len(limits))
        for channel, one in enumerate(limits):
            if one.is_intermittent and self._free[channel].any():
                self._dry[channel] = (
                    survey.noted(channel, self._free[channel]) <= one.least + one.hair
                ).mean()

    def find_traces(self, pilot: Callable[[], np.ndarray]) -> np.ndarray:
        """For each channel like rain, the threshold for dry that gives samples the context's dry share."""
        traces = np.full(len(self._dry), -np.inf)
        fields = pilot().reshape(-1, *self._free.shape) if self._dry.any() else np.zeros(0)
        for channel in np.flatnonzero(self._dry):
            traces[channel] = np.quantile(fields[:, channel, self._free[channel]], self._dry[channel])
        return traces

    def settle(self, members: np.ndarray, rows: Rows, traces: np.ndarray) -> np.ndarray:
        """Bound the members (member, cell) of one case, and then give them back what was observed."""
        free, context = self._free.ravel(), self._context[0].ravel()
        members = np.where(free, members, np.nan_to_num(context)).astype(float)
        fields = np.where(members <= traces.repeat(self._cells), self._least, members)
        fields = np.where(free, fields.clip(self._least, self._greatest), members)
        if len(rows.values):
            wanted = np.where(rows.errors > 0, rows.observe(members), rows.values)
            fields = (self._match_averages if rows.averages else self._match_operator)(fields, rows, wanted)
        return np.where(np.isnan(context), np.nan, fields).astype(np.float32)

    def _room(self, fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's weights for falling and rising. They shrink towards a bound, so dry stays dry."""
        down = np.where(np.isfinite(self._least), fields - self._least, self._spread)
        up = np.where(np.isfinite(self._greatest), self._greatest - fields, down)
        return down.clip(0) * self._free.ravel(), up.clip(0) * self._free.ravel()

    def _match_averages(self, fields: np.ndarray, rows: Rows, wanted: np.ndarray) -> np.ndarray:
        """Share each row's misfit among its cells, which takes one round if no two rows share a cell."""
        least, greatest, round_off = self._least, self._greatest, _ROUND_OFF * self._spread
        wanted, totals = wanted.clip(least[rows.cells], greatest[rows.cells]), rows.operator.sum(0)
        # Where no cell of a row has room, its free cells move, and failing those its constant ones.
        last_resort = np.where(self._free.ravel(), 1e-20 * self._spread, 0) + 1e-100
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

    def tell_of_outliers(self, observations: Observations, advance: Callable[[], None]) -> None:
        """Read every case, and warn of values that are impossible or far from all in the context."""
        found: dict[str, tuple[int, str]] = {}
        for case in range(observations.count):
            rows = observations.case(case)
            for fault, wrong, describe in self._faults(rows) if len(rows.values) else ():
                if wrong.any():
                    count, first = found.get(fault, (0, f"in case {case}: {describe(wrong.argmax())}"))
                    found[fault] = count + wrong.sum(), first
            advance()
        for fault, (count, first) in found.items():
            warnings.warn(
                f"{count:,} observed value{'s are' if count > 1 else ' is'} {fault}. The first is {first}. "
                "Check the units, and look for codes such as -9999.",
                stacklevel=4,
            )

    def _faults(self, rows: Rows) -> list[_Fault]:
        if rows.averages:
            channels = rows.cells // self._cells
            low, high = self._low[channels], self._high[channels]
        else:
            seen = rows.observe(self._context)
            # A few fields show little of one row's range, so the widest row's counts for all.
            low, high = seen.mean(0) + np.array([[-0.5], [0.5]]) * np.ptp(seen, axis=0).max()

        def describe(row: np.intp) -> str:
            name = self._names[channels[row]] if rows.averages else f"row {row}"
            return (
                f"{name} is {rows.values[row]:.6g}, and the context spans {low[row]:.6g} to {high[row]:.6g}"
            )

        slack = 3 * rows.errors + 1e-3 * (high - low)
        far = np.maximum(low - rows.values, rows.values - high) > high - low + slack
        faults: list[_Fault] = [
            ("far outside what the context allows, and the members will be poor", far, describe)
        ]
        if rows.averages:
            beyond = (
                np.maximum(self._least[rows.cells] - rows.values, rows.values - self._greatest[rows.cells])
                > slack
            )
            faults.append(("beyond the variable's bounds, and taken as the bound", beyond, describe))
        return faults

"""A climate model's fields, with the bias that its historical run has against the context taken out."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fieldgen.core.errors import FieldgenError
from fieldgen.fields.subsets import spread_out
from fieldgen.sampling.reconstruction._analogues import Analogues, Run, follows_the_weather
from fieldgen.sampling.reconstruction._observations import Observations, Rows
from fieldgen.sampling.reconstruction._quantile_mapping import QuantileMap
from fieldgen.sampling.reconstruction._target import Target
from fieldgen.sampling.reconstruction.kinds._gridded import Gridded
from fieldgen.sampling.record.dates import Dates, month_names
from fieldgen.sampling.record.survey import VALUES_AT_ONCE, read

_FEWEST_FIELDS, _MOST_VALUES, _MOST_ANALOGUES = 10, 2**23, 256
_YEARS_FOR_MONTHS, _YEARS_TO_SHARE, _YEARS_A_PERIOD = 5, 10, 30
"""With fewer years, one month's weather would pass for a bias. A period is a climate normal."""


class Projection(NamedTuple):
    fields: Any
    historical: Any


class Corrected(Observations):
    """Each coarse cell is mapped onto the context's mean over its area, for each part of the year."""

    @staticmethod
    def accepts(observed: Any) -> bool:
        return isinstance(observed, Projection)

    def __init__(self, observed: Projection, target: Target, noise: Any = None) -> None:
        self._future = future = Gridded(observed.fields, target, noise, whole_cells=False)
        past = Gridded(observed.historical, target, role="historical", whole_cells=False)
        self.count, self.labels, self.kind = future.count, future.labels, f"bias-corrected {future.kind}"
        rows, self.is_coarse = future.rows, future.is_coarse
        if (
            past.rows.operator.shape != rows.operator.shape
            or abs(past.rows.operator - rows.operator).max() > 1e-3
        ):
            raise FieldgenError(
                f"Over the context, the historical run has {past.kind} and the observed fields have "
                f"{future.kind}, and their cells or variables differ. Give both on one grid."
            )
        channels = [target.channels[at] for at in rows.cells // target.valid[0].size]
        if any(one.period for one in channels):
            raise FieldgenError("A direction has no quantiles to correct. Give its two components instead.")
        self._bounds = np.array([(one.least, one.greatest) for one in channels]).T
        is_amount = (self._bounds[0] == 0) & np.isinf(self._bounds[1])

        def sample(source: Callable[[np.ndarray], np.ndarray], places: np.ndarray) -> np.ndarray:
            places = places[spread_out(len(places), max(_MOST_VALUES // len(channels), 100))]
            parts = np.array_split(
                places, 1 + (len(places) - 1) // max(1, VALUES_AT_ONCE // target.valid.size)
            )
            values = np.concatenate([source(part) for part in parts])
            return np.where(is_amount, values.clip(0), values)

        def observed_by(places: np.ndarray) -> np.ndarray:
            return rows.observe(read(target.fields, places))

        def run(raw: np.ndarray, mapping: QuantileMap) -> Run:
            raw = raw[spread_out(len(raw), _MOST_ANALOGUES)]
            return Run(raw, np.array([mapping(one) for one in raw]))

        self._maps: list[tuple[QuantileMap, Analogues | None]] = []
        self._map_of = np.zeros(self.count, int)
        for true, historical, periods in _groups(target, past, future):
            reference, modelled = sample(observed_by, true), sample(past.values, historical)
            ours, theirs = _same_times(target, past, true, historical)
            if is_paired := len(ours) > 0:
                plain = QuantileMap(reference, modelled, None, is_amount)
                pair = sample(observed_by, ours), run(sample(past.values, theirs), plain)
                is_paired = follows_the_weather(*pair, is_amount)
            for cases in periods:
                projected = sample(future.values, cases) if len(cases) >= _FEWEST_FIELDS else None
                self._map_of[cases] = len(self._maps)
                mapping, analogues = QuantileMap(reference, modelled, projected, is_amount), None
                if is_paired:
                    later = pair[1] if projected is None else run(projected, mapping)
                    analogues = Analogues(*pair, later, is_amount)
                self._maps.append((mapping, analogues))

    def case(self, index: int) -> Rows:
        (mapping, analogues), raw = self._maps[self._map_of[index]], self._future.values([index])[0]
        values = mapping(raw)
        versions = analogues and analogues.versions(raw, values, index).clip(*self._bounds)
        return self._future.rows._replace(values=values.clip(*self._bounds), versions=versions).known()


def _same_times(target: Target, past: Gridded, true: np.ndarray, historical: np.ndarray) -> list[np.ndarray]:
    """The last of these fields of the context and of the historical run that tell of one time, in order."""
    ours, theirs = Dates.of(target.fields), Dates.of(past.fields)
    if ours is None or theirs is None:
        stamps = [true, historical]
    else:
        by_hour = ours.has_hours or theirs.has_hours
        each = ours[true], theirs[historical]
        stamps = [24 * (372 * one.year + 31 * one.month + one.day) + by_hour * one.hour for one in each]
    places = np.intersect1d(stamps[0], stamps[1], return_indices=True)[1:]
    return [given[own][-_MOST_ANALOGUES:] for given, own in zip((true, historical), places, strict=True)]


def _groups(
    target: Target, past: Gridded, future: Gridded
) -> Iterator[tuple[np.ndarray, np.ndarray, list[np.ndarray]]]:
    """For each part of the year: the context's fields, the historical ones, and the cases of each period."""
    true, historical, cases = map(Dates.of, (target.fields, past.fields, future.fields))
    if true is None or historical is None or cases is None:
        if true or historical or cases:
            named = {"context": true, "historical run": historical, "observed fields": cases}
            raise FieldgenError(
                f"A bias is corrected season by season, and there are no dates in the "
                f"{' or the '.join(name for name, one in named.items() if one is None)}. Give them times."
            )
        _check_enough(len(target.fields), past.count, "")
        yield np.arange(len(target.fields)), np.arange(past.count), [np.arange(future.count)]
        return
    if true.monthly != historical.monthly or (len(cases) >= _FEWEST_FIELDS and cases.monthly != true.monthly):
        raise FieldgenError(
            "Some of the context, the historical run and the observed fields are monthly and some are not, "
            "so their quantiles cannot be compared. Average all three over the same time step."
        )
    years, months = np.intersect1d(true.year, historical.year), np.intersect1d(true.month, historical.month)
    usable = [np.isin(one.year, years) | (len(years) < _YEARS_TO_SHARE) for one in (true, historical)]

    def fields_in(wanted: np.ndarray) -> list[np.ndarray]:
        pairs = zip((true, historical), usable, strict=True)
        return [
            np.flatnonzero(np.isin(one.month, np.intersect1d(wanted, months)) & kept) for one, kept in pairs
        ]

    by_month = all(
        len(places) >= _FEWEST_FIELDS and len(np.unique(one.year[places])) >= _YEARS_FOR_MONTHS
        for month in np.unique(cases.month)
        for one, places in zip((true, historical), fields_in(month), strict=True)
    )
    part_of = np.arange(13) if by_month else np.arange(13) % 12 // 3
    span = np.ptp(cases.year) + 1
    periods = (cases.year - cases.year.min()) * max(1, round(span / _YEARS_A_PERIOD)) // span
    for part in np.unique(part_of[cases.month]):
        wanted, due = 1 + np.flatnonzero(part_of[1:] == part), part_of[cases.month] == part
        ours, theirs = fields_in(wanted)
        _check_enough(
            len(ours),
            len(theirs),
            f" in the months that they share of {month_names(wanted)}, a season of the observed fields. (The "
            f"context has {month_names(np.unique(true.month))}, and the historical run "
            f"{month_names(np.unique(historical.month))}.)",
        )
        yield ours, theirs, [np.flatnonzero(due & (periods == one)) for one in np.unique(periods[due])]


def _check_enough(true: int, historical: int, when: str) -> None:
    if min(true, historical) < _FEWEST_FIELDS:
        raise FieldgenError(
            f"The context has {true} fields and the historical run {historical}{when or '.'} To measure a "
            f"bias takes {_FEWEST_FIELDS} of each. Give records that overlap in every observed season."
        )

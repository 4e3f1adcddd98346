"""Give a generator's samples the record's values: rain as often dry and as heavy, and tails that end alike.

A generator sees a few hundred fields at most, and where it knows nothing its tails are Gaussian. The whole
record knows better, both of single cells and of the area mean.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from fieldgen.fields import Channel

_BODY = np.linspace(0.01, 0.99, 491)
_TAIL = 12
"""The number of levels beyond each end of the body."""
_RAREST, _FEWEST_BEYOND = 1e-4, 10
_LEVELS_OF_MEANS = np.array([0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.96, 0.985])
_FEWEST_MEANS, _FEWEST_MEANS_BEYOND = 48, 4
_LONG_RECORD = 256
"""A shorter record says little of its tails, so its ends are put where one this long would have them."""


class QuantileMap:
    """A rising map from values that were `drawn` to `true` ones, through their quantiles at some `levels`.

    Past each end it goes on at the slope over the last `tail` levels.
    """

    def __init__(self, drawn: np.ndarray, true: np.ndarray, levels: np.ndarray, tail: int) -> None:
        self._source, self._target = (np.quantile(values, levels) for values in (drawn, true))
        self._tail = tail

    def __call__(self, values: np.ndarray) -> np.ndarray:
        source, target = self._source, self._target
        mapped = np.interp(values, source, target)
        for end, inner, sign in ((0, self._tail, -1), (-1, -1 - self._tail, 1)):
            run = source[end] - source[inner]
            slope = (target[end] - target[inner]) / run if run else 0
            mapped += sign * slope * np.maximum(sign * (values - source[end]), 0)
        return mapped


class Tail:
    """One end, by its `sign`, of a statistic that has one value in each of a record's N fields.

    Beyond a high level, values thin out as exp(−x / β). So a new record beats the old by about β: the mean
    excess of the top √N values, and at least a Gaussian's σ / √(2 ln N). An excess e over the record
    becomes β log(1 + e / β): a usual one hardly changes, and a wild one becomes a usual one.
    """

    def __init__(self, values: np.ndarray, sign: int) -> None:
        ranked, count = np.sort(sign * values)[::-1], len(values)
        top = min(math.isqrt(count), count - 1)
        gaussian = values.std() / math.sqrt(2 * math.log(max(count, 2)))
        self._scale = max(np.mean(ranked[: max(top, 1)] - ranked[top]), gaussian, np.finfo(np.float32).tiny)
        self.end, self._sign = ranked[0] + self._scale * math.log(max(_LONG_RECORD / count, 1)), sign

    def __call__(self, values: np.ndarray) -> np.ndarray:
        excess = np.maximum(self._sign * values - self.end, 0)
        return values + self._sign * (self._scale * np.log1p(excess / self._scale) - excess)


class Peaks:
    """Scales whole fields about their means until their peaks lie within the record's tails.

    Drawing single cells in would leave a kink, which spoils a steep spectrum. The `channels` share one
    factor, so a flow keeps its balance. `summaries` are as for `Calibration`, with an axis of channels.
    """

    def __init__(self, summaries: np.ndarray, channels: np.ndarray, varies: np.ndarray) -> None:
        self._cells = {int(at): varies[at] for at in channels}
        self._tails = {
            at: (Tail(summaries[:, at, 0], -1), Tail(summaries[:, at, 2], 1)) for at in self._cells
        }

    def __call__(self, fields: np.ndarray) -> np.ndarray:
        """Fields are (field, channel, y, x), and are changed in place."""
        factor, means = np.ones(len(fields)), {}
        for at, cells in self._cells.items():
            values = fields[:, at, cells]
            means[at] = mean = values.mean(1)
            for tail, peak in zip(self._tails[at], (values.min(1), values.max(1)), strict=True):
                excess, height = np.abs(peak - tail(peak)), np.abs(peak - mean)
                factor = np.minimum(factor, 1 - excess / np.maximum(height, excess + 1e-30))
        for at, cells in self._cells.items():
            fields[:, at, cells] -= (1 - factor[:, None]) * (fields[:, at, cells] - means[at][:, None])
        return fields


class Calibration:
    """For one channel in one part of the year. Values are (field, cell), and `ends` the record's.

    `summaries` are each field's least, mean and greatest less the trend, for this part and for the whole
    record. Of their tails the nearer counts. With none, the tails are left alone.
    """

    def __init__(self, channel: Channel, ends: tuple[float, float], summaries: list[np.ndarray]) -> None:
        self._channel, self._ends = channel, ends
        self._maps: list[Callable[[np.ndarray], np.ndarray]] = []
        self._tails = [
            min((Tail(each[:, at], sign) for each in summaries), key=lambda tail: tail.end)
            for at, sign in ((0, -1), (2, 1), (1, -1), (1, 1))
            if summaries
        ]

    def fit_maps(self, pilot: np.ndarray, true: np.ndarray, means: np.ndarray) -> None:
        """Map the values of a `pilot` onto `true` ones, and rain's area means onto the record's `means`.

        A map of values alone can put the right number of downpours all on one day. Scaling each field to mend
        that moves the values, so they are mapped once more.
        """
        rarest = np.clip(_FEWEST_BEYOND / min(pilot.size, true.size), _RAREST, _BODY[0] / 2)
        tail = np.geomspace(rarest, _BODY[0], _TAIL, endpoint=False)
        of_values = partial(
            QuantileMap, true=true, levels=np.concatenate([tail, _BODY, 1 - tail[::-1]]), tail=_TAIL
        )
        self._maps = [of_values(pilot)]
        channel, count = self._channel, min(len(pilot), len(means))
        if channel.is_rain and count >= _FEWEST_MEANS:
            pilot = np.maximum(self._maps[0](pilot), channel.least)
            levels = _LEVELS_OF_MEANS[count * (1 - _LEVELS_OF_MEANS) >= _FEWEST_MEANS_BEYOND]
            self._maps.append(partial(_scaled, QuantileMap(pilot.mean(1), means, levels, 2), channel))
            # The last map sees the record's very means, and so not the luck of the pilot's wettest fields.
            ideal = _scaled(
                lambda drawn: np.quantile(means, (drawn.argsort().argsort() + 0.5) / len(drawn)),
                channel,
                pilot,
            )
            self._maps.append(partial(_where_wet, of_values(ideal), channel))
            # Maps through a few quantiles would miss the total by up to an eighth.
            drawn = self._maps[2](self._maps[1](pilot)).mean() - channel.least
            self._maps.append(partial(_times, (means.mean() - channel.least) / (drawn or 1), channel))

    def __call__(self, values: np.ndarray, trend: np.ndarray) -> np.ndarray:
        values = values.astype(float)
        for mapping in self._maps:
            values = mapping(values)
        values = self._short_of_bounds(values)
        if self._tails:
            lowest, highest, driest, wettest = self._tails
            trend = trend[:, None]
            values = _scaled(
                lambda means: wettest(driest(means - trend[:, 0])) + trend[:, 0], self._channel, values
            )
            values = self._short_of_bounds(highest(lowest(values - trend)) + trend)
        return values

    def _short_of_bounds(self, values: np.ndarray) -> np.ndarray:
        """Where the record stops a distance d short of a bound, an excess e leaves d / (1 + e / d) of it."""
        channel = self._channel
        for end, bound, sign in zip(self._ends, (channel.least, channel.greatest), (-1, 1), strict=True):
            if channel.round_off < (room := sign * (bound - end)) < math.inf and not channel.period:
                excess = np.maximum(sign * (values - end), 0)
                values = np.where(excess > 0, bound - sign * room / (1 + excess / room), values)
        return values


def _scaled(change: Callable[[np.ndarray], np.ndarray], channel: Channel, values: np.ndarray) -> np.ndarray:
    """Fields with changed means. An amount is scaled, so that dry cells stay dry. Others are shifted."""
    if channel.least == -math.inf or channel.greatest < math.inf:
        means = values.mean(1)
        return values + (change(means) - means)[:, None]
    amounts = np.maximum(values - channel.least, 0)
    means = amounts.mean(1)
    wanted = np.maximum(change(means + channel.least) - channel.least, 0)
    return channel.least + amounts * (wanted / np.where(means > 0, means, 1))[:, None]


def _times(factor: float, channel: Channel, values: np.ndarray) -> np.ndarray:
    return channel.least + factor * (values - channel.least)


def _where_wet(
    change: Callable[[np.ndarray], np.ndarray], channel: Channel, values: np.ndarray
) -> np.ndarray:
    return np.where(values > channel.least, change(values), values)

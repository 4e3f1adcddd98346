"""Change a record's variables into ones that a generator can draw freely, and change its samples back.

A generator knows no bounds, no circles and no rules between channels, and it works in float32. So it is
shown a direction as a vector, the upper of two ordered variables as their gap, a lognormal one as its
logarithm, a dependent one as its residual or not at all, and 1e9 ± 10 without the 1e9.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from fieldgen.fields import Channel, describe_channel
from fieldgen.sampling.record.bounds import Bounds, Dependence
from fieldgen.sampling.record.survey import Survey

_GREATEST_OFFSET = 1e3
"""Over the range of a cell. At this offset float32 still has four digits of the range."""
_GREATEST_SIZE = 1e9
"""The cube of a value of this size, or of its inverse, is still far from the limits of float32."""
_LOGNORMAL = 1 / 3
"""The most skewness that the logarithm may keep, as a share. A gamma distribution keeps over a half."""


@dataclass
class _Plain:
    """One variable of fields (field, channel, y, x) as some channels (field, y, x) for a generator."""

    at: int

    def encode(self, fields: np.ndarray) -> list[np.ndarray]:
        return [fields[:, self.at]]

    def decode(self, parts: Sequence[np.ndarray], fields: np.ndarray) -> np.ndarray:
        """`fields` already hold the variables that this one rests on."""
        return parts[0]

    def describe(self, channel: Channel, part: np.ndarray) -> Channel:
        return channel if type(self) is _Plain else Channel(channel.name)

    def offset_and_scale(self, part: np.ndarray) -> tuple[np.ndarray | float, float]:
        """What float32 needs a channel to be lowered by, and then divided by. Most need neither."""
        ranges, means = np.ptp(part, axis=0), part.mean(0)
        if not (varies := ranges > 0).any():
            return 0.0, 1.0
        size, offset = ranges[varies].max(), means
        if np.ptp(means[varies]) < _GREATEST_OFFSET * size:
            level = float(means[varies].mean())
            offset = level if abs(level) > _GREATEST_OFFSET * size else 0.0
        is_usual = 1 / _GREATEST_SIZE < size < _GREATEST_SIZE
        return np.nan_to_num(offset), 1.0 if is_usual else 2.0 ** round(math.log2(size))


class _Amount(_Plain):
    """It has no name that says so, but it crowds towards zero."""

    def describe(self, channel: Channel, part: np.ndarray) -> Channel:
        return replace(channel, is_amount=True)


@dataclass
class _Turn(_Plain):
    """A direction that stays one channel, as its turn from the usual one."""

    period: float
    usual: float

    def encode(self, fields: np.ndarray) -> list[np.ndarray]:
        start = self.usual - self.period / 2
        return [start + (fields[:, self.at] - start) % self.period]

    def offset_and_scale(self, part: np.ndarray) -> tuple[float, float]:
        return self.usual, 1.0


@dataclass
class _Direction(_Plain):
    period: float

    def encode(self, fields: np.ndarray) -> list[np.ndarray]:
        return [wave(2 * np.pi / self.period * fields[:, self.at]) for wave in (np.cos, np.sin)]

    def decode(self, parts: Sequence[np.ndarray], fields: np.ndarray) -> np.ndarray:
        return np.arctan2(parts[1], parts[0]) * self.period / (2 * np.pi)


@dataclass
class _Logarithm(_Plain):
    least: float
    """Of the cells that vary. Filled ones may be lower."""

    def encode(self, fields: np.ndarray) -> list[np.ndarray]:
        return [np.log(np.maximum(fields[:, self.at], self.least))]

    def decode(self, parts: Sequence[np.ndarray], fields: np.ndarray) -> np.ndarray:
        return np.exp(parts[0])

    def describe(self, channel: Channel, part: np.ndarray) -> Channel:
        """Over several powers of ten a small error in the spread is a large one in values, so map them."""
        return Channel(channel.name, is_amount=bool(np.nanstd(part) > 1))


@dataclass
class _Gap(_Plain):
    lowers: list[int]

    def encode(self, fields: np.ndarray) -> list[np.ndarray]:
        return [np.maximum(fields[:, self.at] - fields[:, self.lowers].max(1), 0)]

    def decode(self, parts: Sequence[np.ndarray], fields: np.ndarray) -> np.ndarray:
        return fields[:, self.lowers].max(1) + np.maximum(parts[0], 0)

    def describe(self, channel: Channel, part: np.ndarray) -> Channel:
        found = describe_channel(part)
        name = f"the excess of {channel.name or f'channel {self.at}'} over the variables below it"
        return replace(found, name=name, least=max(found.least, 0), is_amount=True)


@dataclass
class _Residual(_Plain):
    dependence: Dependence

    def encode(self, fields: np.ndarray) -> list[np.ndarray]:
        return [] if self.dependence.is_exact else [fields[:, self.at] - self.dependence.predict(fields)]

    def decode(self, parts: Sequence[np.ndarray], fields: np.ndarray) -> np.ndarray:
        return self.dependence.predict(fields) + sum(parts)


class Recoding:
    """From the variables to the generator's `channels`, in float32, and back. All are (field, channel, y, x).

    `values` are some of the record's. Unless it may `combine`, each variable stays a channel of its own.
    Unless it may `rescale`, nothing changes at all, as a model that has learned these variables needs.
    """

    def __init__(
        self, bounds: Bounds, survey: Survey, values: np.ndarray, combine: bool, rescale: bool
    ) -> None:
        self._bounds, values = bounds, bounds.clip(values.astype(float))
        self._codes = [
            _code(at, bounds, survey, combine) if rescale else _Plain(at) for at in range(values.shape[1])
        ]
        parts = [code.encode(values) for code in self._codes]
        self._starts = np.cumsum([0, *map(len, parts)])
        self.channels: list[Channel] = []
        self._offsets: list[np.ndarray | float] = []
        self._scales: list[float] = []
        for code, own in zip(self._codes, parts, strict=True):
            for part in own:
                offset, scale = code.offset_and_scale(part) if rescale else (0.0, 1.0)
                self.channels.append(_rescaled(code.describe(bounds.channels[code.at], part), offset, scale))
                self._offsets.append(offset)
                self._scales.append(scale)
        is_rescaled = any(map(np.any, self._offsets)) or set(self._scales) != {1}
        self.dtype = survey.low.dtype if is_rescaled else np.dtype(np.float32)
        """The least precise type that holds samples."""

    def encode(self, fields: np.ndarray) -> np.ndarray:
        fields = self._bounds.clip(fields.astype(float))
        parts = [part for code in self._codes for part in code.encode(fields)]
        rescaled = zip(parts, self._offsets, self._scales, strict=True)
        return np.stack([(part - offset) / scale for part, offset, scale in rescaled], 1, dtype=np.float32)

    def decode(self, drawn: np.ndarray) -> np.ndarray:
        """The variables, in float64 and not yet within their bounds."""
        rescaled = zip(drawn.astype(float).swapaxes(0, 1), self._offsets, self._scales, strict=True)
        parts = [part * scale + offset for part, offset, scale in rescaled]
        fields = np.empty((len(drawn), len(self._codes), *drawn.shape[2:]))
        for at in self._bounds.rising:
            found = self._codes[at].decode(parts[self._starts[at] : self._starts[at + 1]], fields)
            fields[:, at] = self._bounds.channels[at].clip(found)
        return fields

    def affine(self) -> tuple[np.ndarray, np.ndarray]:
        """The offset and the scale of each of the generator's channels, as (channel, y or 1, x or 1)."""
        offsets = np.stack(np.broadcast_arrays(*map(np.atleast_2d, self._offsets)))
        return offsets, np.array(self._scales)[:, None, None]


def _code(at: int, bounds: Bounds, survey: Survey, combine: bool) -> _Plain:
    channel, dependence = bounds.channels[at], bounds.dependences.get(at)
    values = survey.noted(at, survey.varies[at]).astype(float)
    if period := channel.period:
        return _Direction(at, period) if combine else _Turn(at, period, scipy.stats.circmean(values, period))
    if not combine:
        return _Plain(at)
    if dependence and dependence.is_exact:
        return _Residual(at, dependence)
    if lowers := [lower for lower in bounds.lowers[at] if bounds.share_cells(at, lower)]:
        return _Gap(at, lowers)
    if dependence and not channel.is_piled:
        return _Residual(at, dependence)
    least = float(survey.ends[0][at])
    is_positive = (channel.least, channel.greatest) == (0, math.inf) and not channel.is_amount
    if not (is_positive and 0 < least < values.std()):
        return _Plain(at)
    is_lognormal = abs(scipy.stats.skew(np.log(values))) < _LOGNORMAL * scipy.stats.skew(
        values / values.max()
    )
    return _Logarithm(at, least) if is_lognormal else _Amount(at)


def _rescaled(channel: Channel, offset: np.ndarray | float, scale: float) -> Channel:
    if np.any(offset):
        return Channel(channel.name)
    sizes = {name: getattr(channel, name) / scale for name in ("least", "greatest", "round_off")}
    return replace(channel, **sizes)

"""What values a channel can take, told from its names, its units and its values."""

import math
import re
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.fields._arrays import CHANNEL_LABELS
from fieldgen.fields.units import same_units

_PRECIPITATION = re.compile(
    r"^(tp|cp|lsp|pr|prc|prate|mtpr|sf)\b|precip(?!itable)|(?<![a-z])rain|snowfall", re.IGNORECASE
)
_FRACTION = re.compile(
    r"^([thml]cc|clt|siconc|ci|fal|rh\d*|hurs?)\b|cloud|cover|fraction|concentration|albedo|relative.humidity",
    re.IGNORECASE,
)
_AMOUNT = re.compile(
    r"^(q|r|sd|si10|ws|sfcwind|huss?|tcwv|cape|swvl\d)\b|speed|gust|humidity|moisture|depth|runoff",
    re.IGNORECASE,
)
_DIRECTION = re.compile(
    r"^(wd\d*|mwd|mdww|mdts|drct|dd)\b|dir(ection)?(?![a-z])|bearing|heading|azimuth|phase", re.IGNORECASE
)
_PERCENT = re.compile(r"%|per[ _]?cent|^pct$|^(0\.01|1e-0?2)$", re.IGNORECASE)
_UNIT_INTERVAL = re.compile(r"^\(?0 ?(-|to|\.\.) ?1\)?$|fraction", re.IGNORECASE)
_NUMBER = re.compile(r"|10?|-|~|none|dimensionless|unitless|proportion|m2(/m2|m-2)|\(0-1\)", re.IGNORECASE)
_DEGREES = re.compile(r"(°|deg(ree)?s?)[ _(]*(t|true|.*(from|clockwise).*)?\)?", re.IGNORECASE)
_CELSIUS = re.compile(r"(°|deg\w*)[ _]*[cf]|celsius|^[cf]$", re.IGNORECASE)
_NEGATIVE_HAIR, _ROUND_OFF = 1e-3, 1e-5
"""Shares of the greatest value. Packing in 16 bits moves a zero by less than the second."""
_PILE, _OFTEN = 0.01, 0.05
"""The shares of values at one end that make it a bound, and that make a channel intermittent."""
_SKEWED = 0.5


@dataclass(frozen=True)
class Channel:
    """One variable on one level."""

    name: str = ""
    units: str = ""
    least: float = -math.inf
    greatest: float = math.inf
    round_off: float = 0.0
    """A value this close to a bound stands for the bound."""
    period: float | None = None
    """Of a circular quantity, such as a direction: 360 or 2π. Its bounds are the ends of the circle."""
    is_amount: bool = False
    """Whether its names or units say that it is never negative, and its values agree."""
    is_piled: bool = False
    """Whether many values sit exactly at a bound."""
    is_intermittent: bool = False
    """Whether it has no upper bound, and often sits at its lower one."""
    is_rain: bool = False
    """Whether it is never negative, and either named as precipitation or often zero."""

    def clip(self, values: np.ndarray) -> np.ndarray:
        """The values within the bounds, and without round-off at them. Angles are wrapped round."""
        if self.period:
            return (values - self.least) % self.period + self.least
        values = np.where(values <= self.least + self.round_off, self.least, values)
        return np.where(values >= self.greatest - self.round_off, self.greatest, values)


def varying(values: np.ndarray) -> np.ndarray:
    """The known values of fields (field, y, x), less cells that never change, as land may be filled."""
    if len(values) > 1:
        values = values[:, np.fmax.reduce(values) > np.fmin.reduce(values)]
    return values[np.isfinite(values)]


def describe_channels(fields: xr.DataArray, values: np.ndarray) -> tuple[Channel, ...]:
    """The channels of canonical fields, of which `values` are some, as (field, channel, y, x)."""
    count = values.shape[1]

    def labels(key: str, default: Any) -> list[str]:
        found = fields[key].values if key in fields.coords else default
        return [str(label).strip() for label in np.broadcast_to(found, count)]

    names = labels("channel", fields.name or "")
    units, *titles = (labels(key, fields.attrs.get(key, "")) for key in CHANNEL_LABELS)
    if (stated := fields.attrs.get("value_range")) is not None:
        low, high = map(float, stated)
        return tuple(Channel(name, unit, low, high) for name, unit in zip(names, units, strict=True))
    return tuple(
        describe_channel(values[:, at], names[at], units[at], " ".join(each[at] for each in titles))
        for at in range(count)
    )


def describe_channel(values: np.ndarray, name: str = "", units: str = "", title: str = "") -> Channel:
    """Describe true fields (field, y, x). `title` holds their long and standard names."""
    count, values, called = len(values), varying(values), f"{name} {title}"
    if values.size < 2 or not np.ptp(values):
        return Channel(name, units)
    low, high = float(values.min()), float(values.max())
    if circle := _circle(values, called, units):
        return Channel(name, units, *circle, period=circle[1] - circle[0])
    named_rain = bool(_PRECIPITATION.search(called))
    never_negative = low >= -_NEGATIVE_HAIR * high
    hair = max(_ROUND_OFF * (high - low), -low if never_negative else 0)
    # Round-off gathers at zero. A quantity that spans many powers of ten only thins out towards it.
    thins_out = (values <= low + 10 * hair).sum() > 1.25 * (values <= low + hair).sum()
    if not named_rain and (low > 0 or (low == 0 and thins_out)):
        hair = 0.0
    bottom = 0.0 if never_negative and low <= hair else low
    at_bottom, at_top = (
        ties.mean() if ties.sum() > count else 0 for ties in (values <= bottom + hair, values >= high - hair)
    )

    whole = _whole(called, units, high)
    is_share = never_negative and high <= whole * (1 + _NEGATIVE_HAIR) < math.inf
    is_amount = never_negative and (named_rain or is_share or bool(_AMOUNT.search(called)))
    looks_like_amount = low >= 0 and not _CELSIUS.search(units) and _skewness(values) > _SKEWED
    least = bottom if at_bottom > _PILE else 0 if is_amount or looks_like_amount else -math.inf
    greatest = min(high if at_top > _PILE else math.inf, whole if is_share else math.inf)
    is_piled = bool(max(at_bottom, at_top) > _PILE)
    is_intermittent = bool(at_bottom > _OFTEN and greatest == math.inf)
    return Channel(
        name,
        units,
        least,
        greatest,
        round_off=hair if is_piled or (named_rain and never_negative) else 0.0,
        is_amount=is_amount,
        is_piled=is_piled,
        is_intermittent=is_intermittent,
        is_rain=never_negative and (named_rain or (is_intermittent and least == 0)),
    )


def _whole(called: str, units: str, high: float) -> float:
    """The greatest value that a share can have. One with no units is in percent if it passes 10."""
    if _PERCENT.search(units):
        return 100
    if _FRACTION.search(called) and _NUMBER.fullmatch(re.sub(r"[ *^.]", "", units)):
        return 100 if high > 10 and not units else 1
    return 1 if _UNIT_INTERVAL.search(units) else math.inf


def _skewness(values: np.ndarray) -> float:
    anomalies = (values - values.mean()) / np.ptp(values)
    return float(np.mean(anomalies**2 * anomalies) / np.mean(anomalies**2) ** 1.5)


def _circle(values: np.ndarray, called: str, units: str) -> tuple[float, float] | None:
    """The ends of the circle, if the values are angles that are named as directions or reach both ends."""
    is_named = _DIRECTION.search(called)
    if _DEGREES.fullmatch(units) or (is_named and not units and np.ptp(values) > 180):
        period = 360.0
    elif units.lower().startswith("rad"):
        period = 2 * math.pi
    else:
        return None
    start = 0.0 if values.min() >= 0 else -period / 2
    fits = start - _ROUND_OFF <= values.min() and values.max() <= start + period + _ROUND_OFF
    return (start, start + period) if fits and (is_named or np.ptp(values) > 0.95 * period) else None


def find_copies(values: np.ndarray) -> tuple[tuple[int, int], ...]:
    """Pairs (copy, original) of channels of fields (field, channel, y, x) that are equal everywhere."""
    first: dict[bytes, int] = {}
    pairs = ((at, first.setdefault(values[:, at].tobytes(), at)) for at in range(values.shape[1]))
    return tuple(pair for pair in pairs if pair[0] != pair[1])


def find_orderings(values: np.ndarray, channels: tuple[Channel, ...]) -> tuple[tuple[int, int], ...]:
    """Pairs (lower, upper) of channels in the same units whose ranges overlap, and that yet never cross.

    Such are the dew point and the temperature, or the mean wind and the gust.
    """
    low, high = np.fmin.reduce(values, (0, 2, 3)), np.fmax.reduce(values, (0, 2, 3))
    pairs = []
    for lower, upper in permutations(range(len(channels)), 2):
        if not low[upper] < high[lower]:
            continue
        slack = _ROUND_OFF * 10 * (high[upper] - low[lower])  # Each may have been packed on its own.
        if not (values[0, lower] > values[0, upper] + slack).any():
            gaps = values[:, upper] - values[:, lower]
            is_ordered = np.nanmin(gaps) >= -slack and np.nanmax(gaps) > slack
            if is_ordered and same_units(channels[lower].units, channels[upper].units):
                pairs.append((lower, upper))
    return tuple(pairs)

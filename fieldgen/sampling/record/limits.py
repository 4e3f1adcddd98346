"""What values each channel can take, told from its name, its units and the record."""

import math
import re
from dataclasses import dataclass, field

import numpy as np
import xarray as xr
from scipy.stats import skew

from fieldgen.sampling.record.survey import Survey

_PRECIPITATION = re.compile(
    r"^(tp|cp|lsp|pr|prc|prate|mtpr|sf)\b|precip|(?<![a-z])rain|snowfall", re.IGNORECASE
)
_FRACTION = re.compile(r"^([thml]cc|clt|siconc|ci|fal)\b|cover|fraction|concentration|albedo", re.IGNORECASE)
_AMOUNT = re.compile(
    r"^(q|r|sd|si10|ws|sfcwind|huss?|tcwv|cape|swvl\d)\b|speed|gust|humidity|moisture|depth|runoff",
    re.IGNORECASE,
)
_CELSIUS = re.compile(r"(°|deg\w*)[ _]*[cf]|celsius|^[cf]$", re.IGNORECASE)
_NEGATIVE_HAIR, _ROUND_OFF = 1e-3, 1e-5
"""Shares of the greatest value. Packing in 16 bits moves a zero by less than the second."""
_PILE, _OFTEN = 0.01, 0.05
_SKEWED = 0.5


@dataclass(frozen=True)
class Limits:
    least: float = -math.inf
    greatest: float = math.inf
    hair: float = 0.0
    """A value this close to a bound is round-off, and stands for the bound."""
    is_mapped: bool = False
    """Whether samples are quantile-mapped onto the record's values, and not merely clipped."""
    is_rain: bool = False
    is_intermittent: bool = False
    """Whether it is an amount that is often nothing."""
    filling: np.ndarray = field(default_factory=lambda: np.array(np.nan, np.float32))
    """As (y, x): the constant of each cell that always lies out of bounds, as land may, and elsewhere NaN."""

    @property
    def is_filled(self) -> np.ndarray:
        return ~np.isnan(self.filling)

    def clip(self, values: np.ndarray) -> np.ndarray:
        """The values within the bounds, and without round-off at them."""
        values = np.where(values <= self.least + self.hair, self.least, values)
        return np.where(values >= self.greatest - self.hair, self.greatest, values).astype(np.float32)


def tidy(fields: np.ndarray, limits: list[Limits]) -> np.ndarray:
    """Fields (field, channel, y, x) within the limits of their channels."""
    channels = zip(fields.swapaxes(0, 1), limits, strict=True)
    return np.stack([np.where(each.is_filled, each.filling, each.clip(one)) for one, each in channels], 1)


def find_limits(survey: Survey) -> list[Limits]:
    """The limits of each channel. The attribute `value_range` states them outright."""
    fields = survey.fields
    if (stated := fields.attrs.get("value_range")) is not None:
        return [Limits(float(stated[0]), float(stated[1]))] * len(survey.low)
    described = zip(is_precipitation(fields), _descriptions(fields), strict=True)
    return [_limits(survey, channel, rain, *names) for channel, (rain, names) in enumerate(described)]


def is_precipitation(fields: xr.DataArray) -> list[bool]:
    """Whether each channel is named as rain or snow."""
    return [bool(_PRECIPITATION.search(name)) for name, _ in _descriptions(fields)]


def _descriptions(fields: xr.DataArray) -> list[tuple[str, str]]:
    """All that each channel is called, and its units."""
    count, attrs = fields.sizes.get("channel", 1), fields.attrs
    whole = " ".join(
        str(label) for label in (fields.name, attrs.get("standard_name"), attrs.get("long_name"))
    )
    names = fields["channel"].values if "channel" in fields.coords else whole
    units = fields["units"].values if "units" in fields.coords else attrs.get("units", "")
    return [(str(name), str(unit).strip()) for name, unit, _ in np.broadcast(names, units, range(count))]


def _limits(survey: Survey, channel: int, named_rain: bool, name: str, units: str) -> Limits:
    # Land that is filled with a constant says nothing of the values elsewhere.
    varies = survey.varies[channel]
    if (values := survey.noted(channel, varies)).size < 2:
        return Limits()
    low, high = float(survey.low[channel][varies].min()), float(survey.high[channel][varies].max())
    never_negative = low >= -_NEGATIVE_HAIR * high
    hair = max(_ROUND_OFF * (high - low), -low if never_negative else 0)
    # Round-off gathers at zero. A quantity that spans many powers of ten only thins out towards it.
    if (
        not named_rain
        and low >= 0
        and (values <= low + 10 * hair).sum() > 1.25 * (values <= low + hair).sum()
    ):
        hair = 0.0
    bottom = 0.0 if never_negative and low <= hair else low
    at_bottom, at_top = (
        ties.mean() if ties.sum() > len(survey.values) else 0
        for ties in (values <= bottom + hair, values >= high - hair)
    )

    whole = 100 if units == "%" else 1 if units == "(0 - 1)" or _FRACTION.search(name) else math.inf
    is_share = never_negative and high <= whole * (1 + _NEGATIVE_HAIR) < math.inf
    is_amount = never_negative and (named_rain or is_share or bool(_AMOUNT.search(name)))
    looks_like_amount = low >= 0 and not _CELSIUS.search(units) and skew(values / high) > _SKEWED
    least = bottom if at_bottom > _PILE else 0 if is_amount or looks_like_amount else -math.inf
    greatest = high if at_top > _PILE else math.inf
    greatest = min(greatest, whole) if is_share else greatest
    hair = hair if max(at_bottom, at_top) > _PILE or (named_rain and never_negative) else 0.0
    constants = np.where(varies, np.nan, survey.low[channel])
    return Limits(
        least,
        greatest,
        hair,
        filling=np.where((constants < least - hair) | (constants > greatest + hair), constants, np.nan),
        is_mapped=is_amount or max(at_bottom, at_top) > _PILE,
        is_rain=named_rain and never_negative,
        is_intermittent=at_bottom > _OFTEN and greatest == math.inf,
    )

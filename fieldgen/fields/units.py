"""Compare and convert units, however they are spelt. Pint is loaded only when two spellings differ."""

import math
import re
from functools import cache
from typing import Any

from fieldgen.core.errors import FieldgenError

_TEMPERATURE = re.compile(r"(?:°|deg(?:ree)?s?)[ _]*([ckf])(?:elsius|elvin|ahrenheit)?|([cf])", re.IGNORECASE)
_JARGON = {"mb": "mbar", "gpm": "m"} | dict.fromkeys(("(0 - 1)", "(0-1)", "0-1", "fraction", "~"), "1")
"""Meteorology's own, which libraries lack or read otherwise: to them mb is a millibarn."""
_SCALED = re.compile(r"(\d*\.?\d+(?:e[-+]?\d+)?)(?: +([a-z].*))?", re.IGNORECASE)
_WATER = "1000 kg / m**3"


def cf_spelling(text: str) -> str:
    """Units as UDUNITS reads them. Only those that it would refuse or misread are changed."""
    text = text.strip().removesuffix(" of water equivalent")
    if (scale := _TEMPERATURE.fullmatch(text)) and (" " in text or len(text) == 1):
        return f"deg{(scale[1] or scale[2]).upper()}"
    return _JARGON.get(text.lower(), "1" if text.lower() in ("dimensionless", "unitless") else text)


@cache
def _parsed(text: str) -> Any:
    """One of the unit, as a Pint quantity, or None."""
    from cf_xarray.units import units

    text = cf_spelling(text)
    if scale := _TEMPERATURE.fullmatch(text):
        return units.Quantity(1.0, f"deg{scale[1].upper()}")
    text = re.sub(r"(?<!\d)\.|\.(?!\d)", " ", text.replace("**", "").replace("^", ""))
    factor, text = (found[1], found[2] or "1") if (found := _SCALED.fullmatch(text)) else ("1", text)
    for spelling in (text, re.sub(r"us[ _]survey[ _]", "survey_", text.lower())):
        try:
            return units.Quantity(float(factor), spelling)
        except Exception:  # Pint's parser has many exceptions for text that is no unit.
            continue
    return None


@cache
def conversion(source: str, target: str) -> tuple[float, float] | None:
    """(scale, offset) such that target = scale · source + offset, or None if they are other quantities.

    A mass of water on an area counts as its depth, so 1 kg m-2 s-1 is 86,400 mm/day.
    """
    if source.strip() == target.strip():
        return 1.0, 0.0
    ours, theirs = _parsed(source), _parsed(target)
    if ours is None or theirs is None or not (ours.m and theirs.m):
        return None
    quantity = type(ours)
    if ours.is_compatible_with(theirs):
        zero, one = (quantity(value, ours.units).m_as(theirs.units) / theirs.m for value in (0, ours.m))
        return float(f"{one - zero:.12g}"), round(float(zero), 10)
    for depth, mass, power in ((ours, theirs, 1), (theirs, ours, -1)):
        if depth.check("[length]") or depth.check("[length] / [time]"):
            as_mass = depth * quantity(_WATER)
            if as_mass.is_compatible_with(mass):
                return float(as_mass.m_as(mass.units) / mass.m) ** power, 0.0
    return None


def same_units(first: str, second: str) -> bool:
    """Whether values in one are values in the other, as in "m s-1" and "m/s", or "kg m-2" and "mm"."""
    found = conversion(first, second)
    return found is not None and math.isclose(found[0], 1) and abs(found[1]) < 1e-9


def convert(values: Any, source: str, target: str, subject: str = "The values", spread: bool = False) -> Any:
    """Values in the units `target`. If either is not stated, they are left alone.

    A `spread`, such as a standard deviation, takes no offset.
    """
    if not (source and target) or same_units(source, target):
        return values
    if (found := conversion(source, target)) is None:
        raise FieldgenError(
            f"{subject} are in units of {source}, which cannot be converted to {target}. Check the variable, "
            "or convert the values and set their `units`."
        )
    return values * found[0] + (0 if spread else found[1])

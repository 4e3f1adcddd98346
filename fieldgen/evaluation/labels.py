"""Axis labels with units."""

import re

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def plain(text: str) -> str:
    """Text from a file, which matplotlib must not read as mathematics."""
    return text.replace("$", r"\$")


def with_units(label: str, units: object, power: int = 1) -> str:
    """A label with CF units raised to a power: "m s-1" squared reads m² s⁻²."""
    if units in (None, "", "1"):
        return plain(label)
    factors = [re.fullmatch(r"([A-Za-z]+)[*^]*(-?\d+)?", factor) for factor in str(units).split()]
    powers = [(factor[1], int(factor[2] or 1) * power) for factor in factors if factor]
    if len(powers) < len(factors):
        powers = [(str(units) if power == 1 else f"({units})", power)]
    text = " ".join(name + (str(n).translate(_SUPERSCRIPTS) if n != 1 else "") for name, n in powers)
    return plain(f"{label} [{text}]")

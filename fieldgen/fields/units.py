"""Compare units, however they are spelt."""

import math


def same_units(first: str, second: str) -> bool:
    """Whether two texts name one unit, as "m s-1", "m s**-1" and "m/s" do."""
    if _bare(first) == _bare(second):
        return True
    from cf_xarray.units import units

    try:
        ours, theirs = (
            units.Quantity(1.0, _spelt_for_pint(text)).to_base_units() for text in (first, second)
        )
    except Exception:  # Pint's parser has many exceptions for text that is no unit.
        return False
    return ours.units == theirs.units and math.isclose(ours.magnitude, theirs.magnitude)


def _bare(text: str) -> str:
    return text.replace("**", "").replace("^", "").strip()


def _spelt_for_pint(text: str) -> str:
    plain = text.lower().replace("_", "").replace(" ", "")
    if plain in ("degc", "degreec", "degreesc", "celsius", "degreecelsius", "degreescelsius"):
        return "degC"
    if plain in ("degk", "degreek", "degreesk", "kelvin", "degreeskelvin"):
        return "K"
    return {"mb": "mbar", "(0-1)": "1"}.get(plain, _bare(text).replace(".", " "))

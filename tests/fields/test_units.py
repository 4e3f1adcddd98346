"""Units are compared and converted by their meaning."""

import pytest

from fieldgen import FieldgenError
from fieldgen.fields.units import convert, same_units

EQUAL = ["m s-1|m/s", "m s**-1|m.s-1", "kg m-2 s-1|kg/m^2/s", "mm/hr|mm h-1", "K|Kelvin", "degC|deg_C"]
EQUAL += ["°C|Degrees Celsius", "hPa|mb", "kg m-2 d-1|mm/day", "percent|%", "(0 - 1)|1"]


def test_spellings_of_one_unit_are_the_same():
    assert [pair for pair in EQUAL if not same_units(*pair.split("|"))] == []
    different = ["K|degC", "m|mm", "Pa|hPa", "m s-1|knots", "%|1", "dBZ|mm/h"]
    assert [pair for pair in different if same_units(*pair.split("|"))] == []


@pytest.mark.parametrize(
    ("value", "source", "target", "right"),
    [
        (10, "degC", "K", 283.15),
        (212, "deg F", "C", 100),
        (1e-5, "kg m-2 s-1", "mm/day", 0.864),
        (2, "mm h-1", "kg m**-2 d-1", 48),
        (0.003, "m of water equivalent", "kg m-2", 3),
        (40, "%", "1", 0.4),
        (1e6, "US_survey_foot", "km", 304.8006),
        (25, "0.1 mm", "1e-2 m", 0.25),
        (7, "", "K", 7),
    ],
)
def test_conversions(value, source, target, right):
    assert convert(value, source, target) == pytest.approx(right)


def test_a_spread_takes_no_offset():
    assert convert(9, "degF", "K", spread=True) == pytest.approx(5)


@pytest.mark.parametrize(("source", "target"), [("K", "m"), ("mm", "mm/day"), ("gizmos", "K")])
def test_other_quantities_are_refused(source, target):
    with pytest.raises(FieldgenError, match=f"{source}, which cannot be converted to {target}"):
        convert(1, source, target)

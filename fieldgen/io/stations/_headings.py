"""What a column holds, told from its heading."""

import re
from typing import NamedTuple

from fieldgen.io.stations._zones import ZONE_WORDS

_NAMES = {
    "latitude": "latitude lat geobreite",
    "longitude": "longitude lon long lng geolaenge",
    "y": "y northing",
    "x": "x easting",
    "value": "value values observed observation obs",
    "variable": "variable channel",
    "error": "error err noise sd std sigma uncertainty",
    "units": "units unit",
    "case": "case",
    "datetime": "datetime timestamp validtime yyyymmddhh yyyymmddhhmm",
    "valid": "valid",
    "date": "date validdate yyyymmdd yyyymm datum messdatum fecha",
    "time": "time timeday hhmm zeit uhrzeit hora heure",
    "year": "year yr yyyy yy jahr",
    "month": "month mon mo monat",
    "day": "day dy da daymonth tag",
    "day_of_year": "doy dayyear dayofyear jday yday julianday",
    "hour": "hour hr hh hourday stunde",
    "minute": "minute min mi mn",
    "zone": "timezone tz offset",
}
_ROLE_OF = {name: role for role, names in _NAMES.items() for name in names.split()}
_FILLERS = {"obs", "observation", "measurement", "station", "stn", "of", "iso", "deg", "degrees", "dd"}
_HEADING = re.compile(r"""(.*?)\s*(?:[(\[]\s*(?:units?\s*[=:])?["' ]*(.*?)["' ]*[)\]])?""", re.DOTALL)


class Heading(NamedTuple):
    name: str
    """The column's role, such as latitude or hour, or else its own name in lower case."""
    units: str
    text: str


def heading(text: object) -> Heading:
    """Units may follow in brackets. Words that only qualify a role, as in obs_time_utc, are passed over."""
    text = str(text).strip().lstrip("#%").strip()
    name, units = _HEADING.fullmatch(text).groups("")  # type: ignore[union-attr]
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[+-]\d[\d:]*$", " ", name).casefold()
    words = re.findall(r"[^\W_]+", spaced)
    telling = [word for word in words if word not in _FILLERS and word not in ZONE_WORDS]
    role = "time" if words in (["utc"], ["gmt"]) else _ROLE_OF.get("".join(telling or words))
    if role == "zone" and words == ["offset"]:
        role = None
    return Heading(role or re.sub(r"\s+", "_", name.casefold()), units, text)


def headings(texts: list[object]) -> list[Heading]:
    """Some names have a role only beside others. Alone, mm is an amount of rain and dd a wind's direction."""
    found = [heading(text) for text in texts]
    for short, role, beside in (("mm", "month", "year"), ("dd", "day", "month"), ("mm", "minute", "hour")):
        names = [one.name for one in found]
        if short in names and role not in names and beside in names[: names.index(short)]:
            found[names.index(short)] = found[names.index(short)]._replace(name=role)
    return found

"""Time zones, as tables name them."""

import re
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

_HOURS_AHEAD = {
    **{"z": 0, "ut": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2},
    **{"eet": 2, "eest": 3, "msk": 3, "sast": 2, "hkt": 8, "jst": 9, "kst": 9, "brt": -3},
    **{"awst": 8, "acst": 9.5, "acdt": 10.5, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
    **{"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "akst": -9, "hst": -10},
}
_UNSURE = ("local", "lst", "lt", "cst", "ist", "bst", "ast")
"""Each of these stands for several zones."""
ZONE_WORDS = {*_HOURS_AHEAD, *_UNSURE} - {"z", "est", "west"}
WITH_OR_WITHOUT_SUMMER_TIME = {"wet": "Europe/Lisbon", "cet": "Europe/Paris", "eet": "Europe/Athens"}
"""As a heading, each of these is used both for a fixed offset and for the clocks of the place."""
_OFFSET = re.compile(r"(?:utc|gmt)?\s*([+-])\s*(\d{1,2})(?::?(\d\d))?|(\d{1,2})", re.IGNORECASE)
_IN_A_HEADING = re.compile(
    r"(?i:utc|gmt)\s*[+-]\s*\d[\d:]*"
    r"|(?<=[(\[ ])(?:[+-]\d\d:?\d\d|[A-Z][a-z]+/(?!Time)[A-Z][\w/]+|[A-Z]{1,4}T\b)"
    rf"|(?<![A-Za-z])(?i:{'|'.join(sorted({*_HOURS_AHEAD, *_UNSURE}))})(?![A-Za-z])"
)


def zone_in(heading: str) -> str:
    """The words of a heading that name a zone, if any do."""
    found = _IN_A_HEADING.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading))
    return found[0] if found else ""


def time_zone(name: str) -> tzinfo | None:
    """An offset, an abbreviation or a name such as Europe/Berlin. None unless it stands for one zone."""
    if (hours := _HOURS_AHEAD.get(name.casefold())) is not None:
        return timezone(timedelta(hours=hours))
    try:
        if offset := _OFFSET.fullmatch(name):
            ahead = timedelta(hours=int(offset[2] or offset[4]), minutes=int(offset[3] or 0))
            return timezone(-ahead if offset[1] == "-" else ahead)
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None

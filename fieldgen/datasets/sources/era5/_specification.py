"""Say which part of ERA5 is wanted, and from where."""

import re
import warnings
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from fieldgen.core.errors import FieldgenError
from fieldgen.datasets.blocks import months_of
from fieldgen.datasets.sources.files.specification import FilesSpecification
from fieldgen.io.grid import Box

_DEFAULT_STEP_HOURS = 6
# The year comes first or the month is a word, so that no spelling can be read in two ways.
_SPELLINGS = {
    "Y": ("%Y",),
    "M": ("%Y %m", "%Y %b", "%b %Y", "%B %Y"),
    "D": ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"),
}
_SOURCES_OF = {
    "paths": ("files",),
    "resolution": ("weatherbench2",),
    # Never "cds": the key would go to whatever address a specification names.
    "url": ("weatherbench2", "arco"),
    "land": ("cds",),
    "monthly": ("cds",),
    "cache": ("cds",),
}


def _period(value: Any) -> pd.Period:
    text = str(value).strip()
    words = re.sub(r"[T ]00(:00){0,2}(\.0+)?(Z|\+00:00)?$", "", text)
    # Dots only in a whole date: TOML reads 2019.10 as the number 2019.1.
    words = re.sub(r"^(\d{4})\.?(\d\d)\.?(\d\d)$", r"\1 \2 \3", words)
    words = re.sub(r"[-–/,\s]+", " ", words)
    for length, spellings in _SPELLINGS.items():
        for spelling in spellings:
            with suppress(ValueError):
                return pd.Period(datetime.strptime(words, spelling), length)
    raise FieldgenError(
        f"{text!r} is not a date that can be read in only one way. Write a year, a month or a day, with the "
        "year first: 2019, 2019-03 or 2019-03-21."
    )


FirstDay = Annotated[date, BeforeValidator(lambda value: str(_period(value).asfreq("D", "start")))]
LastDay = Annotated[date, BeforeValidator(lambda value: str(_period(value).asfreq("D", "end")))]


class Era5Specification(FilesSpecification):
    """A regional specification, a source and a period. See docs/files.md."""

    source: Literal["weatherbench2", "arco", "cds", "files"] | None = None
    start: FirstDay | None = None
    end: LastDay | None = None
    step_hours: PositiveInt | None = None
    resolution: float | None = None
    url: Annotated[str | None, Field(exclude=True)] = None  # It may hold a password.
    land: bool = False
    monthly: bool = False
    cache: Annotated[Path | None, Field(exclude=True)] = None

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for name, sources in _SOURCES_OF.items():
            if getattr(self, name) and self.origin not in sources:
                raise FieldgenError(
                    f"{name} is a setting of the source {' or '.join(sources)}, and the source is "
                    f"{self.origin}. Leave it out, or change --source."
                )
        if self.start and self.end and self.start > self.end:
            raise FieldgenError(f"The period ends ({self.end}) before it starts ({self.start}).")
        if 24 % (self.step_hours or 1):
            raise FieldgenError(f"step_hours is {self.step_hours}. Give 1, 2, 3, 4, 6, 8, 12 or 24.")
        if self.box and self.regions:
            warnings.warn("There are named regions, so the box is not used.", stacklevel=2)
        if self.monthly and self.step_hours:
            raise FieldgenError("Monthly means have no step in hours. Leave step_hours out.")
        return self

    @property
    def origin(self) -> str:
        """The source that is used: the one named, else the files given, else WeatherBench2."""
        return self.source or ("files" if self.paths else "weatherbench2")

    @property
    def area(self) -> Box | None:
        """The narrowest box that holds every region, or None for the whole grid."""
        boxes = [Box(*edges) for edges in self.regions.values()]
        if not boxes:
            return Box(*self.box) if self.box else None
        width, west = min((max((b.west - a.west) % 360 + b.width for b in boxes), a.west) for a in boxes)
        west, east = (-180.0, 180.0) if width >= 360 else (west, west + width)
        return Box(max(box.north for box in boxes), west, min(box.south for box in boxes), east)

    @property
    def months(self) -> list[int]:
        """The months of the seasons, or all twelve."""
        return sorted({month for season in self.seasons for month in months_of(season)} or range(1, 13))

    def period(self) -> tuple[date, date]:
        """The first and last day of a download, which must say what it is of."""
        if not (self.variable and self.start and self.end):
            raise FieldgenError("A download needs --variable, --start and --end. Or else name some files.")
        return self.start, self.end

    def times(self, first: date, last: date, holder: str) -> pd.DatetimeIndex:
        """The times to download from a `holder` whose data run from `first` to `last`."""
        start, end = self.period()
        if start < first or end > last:
            raise FieldgenError(
                f"{holder} has data from {first} to {last}, and the period is {start} to {end}. "
                "Change --start and --end."
            )
        times = pd.date_range(
            start.replace(day=1) if self.monthly else start,
            f"{end} 23:00",
            freq="MS" if self.monthly else f"{self.step_hours or _DEFAULT_STEP_HOURS}h",
            unit="ns",
        )
        times = times[times.month.isin(self.months)]
        if times.empty:
            raise FieldgenError(f"No day from {start} to {end} is in the seasons. Change either.")
        return times

    def includes(self, time: xr.DataArray) -> np.ndarray:
        """Which of some times, in any calendar, are wanted."""
        day = time.dt.year * 10_000 + time.dt.month * 100 + time.dt.day
        first, last = (
            int(d.isoformat().replace("-", "")) for d in (self.start or date.min, self.end or date.max)
        )
        on_step = time.dt.hour % (self.step_hours or 1) == 0
        return ((first <= day) & (day <= last) & on_step & time.dt.month.isin(self.months)).values

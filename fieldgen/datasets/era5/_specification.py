"""Say which part of ERA5 is wanted, and from where."""

from datetime import date
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import BeforeValidator, model_validator

from fieldgen._errors import FieldgenError
from fieldgen.datasets._blocks import months_of
from fieldgen.datasets._files import FilesSpecification
from fieldgen.datasets._grid import Box

_DEFAULT_STEP_HOURS = 6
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
    parts = text.split("-")
    try:
        if len(parts[0]) == 4 and len(parts) <= 3:
            first = date(*(*map(int, parts), 1, 1)[:3])
            return pd.Period(first, "YMD"[len(parts) - 1])
    except ValueError:
        pass
    raise FieldgenError(f"{text!r} is not a date. Write it as 2019, 2019-03 or 2019-03-21.")


FirstDay = Annotated[date, BeforeValidator(lambda value: str(_period(value).asfreq("D", "start")))]
LastDay = Annotated[date, BeforeValidator(lambda value: str(_period(value).asfreq("D", "end")))]


class Era5Specification(FilesSpecification):
    """A regional specification, a source and a period. See docs/era5.md."""

    source: Literal["weatherbench2", "arco", "cds", "files"] | None = None
    start: FirstDay | None = None
    end: LastDay | None = None
    step_hours: Literal[1, 2, 3, 4, 6, 8, 12, 24] | None = None
    resolution: float | None = None
    url: str | None = None
    land: bool = False
    monthly: bool = False
    cache: Annotated[str, BeforeValidator(str)] | None = None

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

    def times(self, first: date, last: date, holder: str) -> pd.DatetimeIndex:
        """The times to download from a `holder` whose data run from `first` to `last`."""
        if not (self.variable and self.start and self.end):
            raise FieldgenError("A download needs --variable, --start and --end. Or else name some files.")
        if self.start < first or self.end > last:
            raise FieldgenError(
                f"{holder} has data from {first} to {last}, and the period is {self.start} to {self.end}. "
                "Change --start and --end."
            )
        times = pd.date_range(
            self.start.replace(day=1) if self.monthly else self.start,
            f"{self.end} 23:00",
            freq="MS" if self.monthly else f"{self.step_hours or _DEFAULT_STEP_HOURS}h",
            unit="ns",
        )
        times = times[times.month.isin(self.months)]
        if times.empty:
            raise FieldgenError(f"No day from {self.start} to {self.end} is in the seasons. Change either.")
        return times

    def includes(self, time: xr.DataArray) -> np.ndarray:
        """Which of some times, in any calendar, are wanted."""
        day = time.dt.year * 10_000 + time.dt.month * 100 + time.dt.day
        first, last = (
            int(d.isoformat().replace("-", "")) for d in (self.start or date.min, self.end or date.max)
        )
        on_step = time.dt.hour % (self.step_hours or 1) == 0
        return ((first <= day) & (day <= last) & on_step & time.dt.month.isin(self.months)).values

"""Cut real climate records into small tasks for pretraining, away from all that the benchmark holds out.

Every task is a random box, with a random subset of one file's variables at random, well-separated times.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path
from tomllib import loads
from typing import Any

import numpy as np
import xarray as xr
from scipy import ndimage

from fieldgen import FieldgenError
from fieldgen.datasets import Task

BENCHMARK = Path(__file__).resolve().parents[1] / "datasets" / "era5_benchmark.toml"
# [south, north, west, east]. Validation tasks lie inside these boxes, and no training task touches them.
VALIDATION_BOXES = ([-12, -6, -72.75, -65], [-33, -2, -50, -3], [30, 40, -116, -106], [52, 80, -55, -11])
SHAPES = {(32, 32): 0.58, (24, 32): 0.17, (48, 48): 0.15, (64, 64): 0.1}
FEWEST_FIELDS, MOST_FIELDS = 24, 48
# A field is used only if this share of its cells is above its least value, in every channel.
LEAST_COVER = 0.1
_HIGHEST_LATITUDE = 80
_ATTEMPTS = 2000

_ERA5 = (
    "Contains modified Copernicus Climate Change Service information (ERA5; Hersbach et al. 2020), CC BY 4.0"
)
_CAMS = "Contains modified Copernicus Atmosphere Monitoring Service information, CC BY 4.0"


@dataclass(frozen=True)
class Source:
    """A file with the axes time, lat and lon, and its share of the tasks.

    A task's fields are at least `gap_hours` apart, and those within one span of `block_hours` share a block.
    Each field may lie at its own place, up to one of `roams` cells from the others along each axis.
    """

    file: str
    share: float
    credit: str
    gap_hours: float
    block_hours: float = 365.25 * 24
    roams: tuple[int, ...] = (0,)

    @property
    def kind(self) -> str:
        return Path(self.file).stem

    @property
    def is_era5(self) -> bool:
        return self.credit == _ERA5


SOURCES = (
    Source("era5_peru_monthly.nc", 0.25, _ERA5, gap_hours=58 * 24),
    Source("era5_global_t2m_monthly.nc", 0.19, _ERA5, gap_hours=58 * 24),
    Source("gfs_global_wind_12h.nc", 0.24, "NOAA GFS, US government open data", 24, 96, roams=(0, 0, 12)),
    Source("cams_global_aerosol.nc", 0.14, _CAMS, 24, 120),
    # Three days of showers never fill one box for long, so each field follows the rain.
    Source("mrms_conus_hourly.nc", 0.18, "NOAA MRMS radar, US government open data", 2, 6, roams=(32, 64)),
)


class ClimateRecords:
    """The files of `SOURCES` in a folder."""

    def __init__(self, folder: Path) -> None:
        if missing := [source.file for source in SOURCES if not Path(folder, source.file).is_file()]:
            raise FieldgenError(f"{folder} lacks {', '.join(missing)}. Give the folder with the records.")
        benchmark = loads(BENCHMARK.read_text("utf-8"))
        self._records = [_Record(Path(folder), source, benchmark) for source in SOURCES]

    def tasks(self, split: str, seed: int) -> Iterator[Task]:
        """Tasks of a split, without end."""
        rng, shares = np.random.default_rng(seed), [source.share for source in SOURCES]
        for index in count():
            fields, parameters = self._records[rng.choice(len(shares), p=shares)].draw(split, rng)
            yield Task(f"{parameters['kind']}_{index}", split, parameters, fields)


class _Record:
    """The part of one file that tasks may use."""

    def __init__(self, folder: Path, source: Source, benchmark: dict[str, Any]) -> None:
        with xr.open_dataset(folder / source.file) as whole:
            if source.is_era5:
                whole = whole.isel(time=whole.time.dt.year < benchmark["first_reference_year"])
            fields = whole.to_dataarray("channel").transpose("time", "channel", "lat", "lon")
            fields = fields.sortby(["time", "lat", "lon"])
        self.source, self.values = source, fields.values
        self.names, self.times = fields.channel.values, fields.time.values
        self.lat, self.lon = fields.lat.values.astype(float), fields.lon.values.astype(float)
        self.wraps = bool(np.isclose(len(self.lon) * np.diff(self.lon).mean(), 360))
        boxes = [place["box"] for part in ("test", "ood", "unseen") for place in benchmark[part].values()]
        free = ~self._cells(boxes, margin=0.501) & (np.abs(self.lat) <= _HIGHEST_LATITUDE)[:, None]
        self.allowed = {
            "train": free & ~self._cells(VALIDATION_BOXES, margin=0.501),
            "validation": free & self._cells(VALIDATION_BOXES, margin=0.001),
        }
        self.corners = cache(self._corners)

    def draw(self, split: str, rng: np.random.Generator) -> tuple[xr.DataArray, dict[str, Any]]:
        """A task's fields and parameters."""
        for _ in range(_ATTEMPTS):
            shape = list(SHAPES)[rng.choice(len(SHAPES), p=list(SHAPES.values()))]
            roam = int(rng.choice(self.source.roams))
            corners = self.corners(split, shape[0] + roam, shape[1] + roam)
            if len(corners) and (task := self._cut(rng.choice(corners), shape, roam, rng)):
                return task
        raise FieldgenError(
            f"{self.source.file} has no {split} box with {FEWEST_FIELDS} usable fields. Give the whole file."
        )

    def _cells(self, boxes: Any, margin: float) -> np.ndarray:
        """Which cells have their centre within `margin` cells of a box."""
        tall, wide = (margin * np.diff(axis).mean() for axis in (self.lat, self.lon))
        cells = np.zeros((len(self.lat), len(self.lon)), bool)
        for south, north, west, east in boxes:
            rows = (self.lat >= south - tall) & (self.lat <= north + tall)
            cells |= rows[:, None] & ((self.lon - west + wide) % 360 <= east - west + 2 * wide)
        return cells

    def _corners(self, split: str, rows: int, columns: int) -> np.ndarray:
        """The south-west cell of every box of this size that holds only allowed cells."""
        modes = ("constant", "wrap" if self.wraps else "constant")
        origin = (-(rows // 2), -(columns // 2))
        return np.argwhere(
            ndimage.minimum_filter(self.allowed[split], (rows, columns), mode=modes, origin=origin)
        )

    def _cut(
        self, corner: np.ndarray, shape: tuple[int, int], roam: int, rng: np.random.Generator
    ) -> tuple[xr.DataArray, dict[str, Any]] | None:
        rows, columns = (start + np.arange(side + roam) for start, side in zip(corner, shape, strict=True))
        channels = rng.permutation(len(self.names))[: min(rng.geometric(0.5), len(self.names))]
        region = self.values[:, :, rows[0] : rows[-1] + 1].take(columns, axis=3, mode="wrap")[:, channels]
        hours = (self.times - self.times[0]) / np.timedelta64(1, "h")
        candidates, form = np.arange(len(hours)), "values"
        if self.source.is_era5:
            months = self.times.astype("datetime64[M]").astype(int) % 12
            if rng.random() < 0.5:
                form = "anomalies"
                for month in range(12):
                    region[months == month] -= region[months == month].mean(0)
            else:
                first = rng.integers(12)
                form, candidates = (
                    f"three months from month {first + 1}",
                    candidates[(months - first) % 12 < 3],
                )
                # Blocks then begin between two seasons.
                hours = hours - hours[months == (first + 7) % 12][0]

        chosen: dict[int, np.ndarray] = {}
        for time in rng.permutation(candidates) if self.source.is_era5 else candidates[rng.integers(3) :]:
            if (np.abs(hours[list(chosen)] - hours[time]) >= self.source.gap_hours).all():
                if (field := _usable_crop(region[time], shape, rng)) is not None:
                    chosen[time] = field
                if len(chosen) == MOST_FIELDS:
                    break
        if len(chosen) < FEWEST_FIELDS:
            return None
        times = np.sort(rng.permutation(list(chosen))[: rng.integers(FEWEST_FIELDS, MOST_FIELDS + 1)])
        lat, lon = self.lat[rows], self.lon[columns % len(self.lon)] + 360 * (columns // len(self.lon))
        coordinates = {
            "channel": self.names[channels],
            "time": ("sample", self.times[times]),
            "block": ("sample", np.unique(hours[times] // self.source.block_hours, return_inverse=True)[1]),
            "is_reference": ("sample", np.zeros(len(times), bool)),
        }
        if not roam:
            coordinates |= {
                "y": ("y", lat, {"units": "degrees_north"}),
                "x": ("x", lon, {"units": "degrees_east"}),
            }
        values = np.stack([chosen[time] for time in times])
        fields = xr.DataArray(values, coordinates, ("sample", "channel", "y", "x"), name="value")
        box = [round(float(edge), 3) for edge in (lat[0], lat[-1], lon[0], lon[-1])]
        return fields, {"kind": self.source.kind, "form": form, "box": box, "credit": self.source.credit}


def _usable_crop(region: np.ndarray, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray | None:
    """A random crop of (channel, y, x) with no missing cell and enough cover, if a few tries find one."""
    room = np.subtract(region.shape[1:], shape)
    for row, column in rng.integers(room + 1, size=(12 if room.any() else 1, 2)):
        crop = region[:, row : row + shape[0], column : column + shape[1]]
        # NaN fails the comparison.
        if ((crop > crop.min((1, 2), keepdims=True)).mean((1, 2)) >= LEAST_COVER).all():
            return crop
    return None

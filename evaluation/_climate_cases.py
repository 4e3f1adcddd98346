"""The regions of the climate benchmark, each with its contexts and its references."""

import tomllib
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import xarray as xr
from _results import ROOT

from fieldgen.datasets import open_fields
from fieldgen.datasets.blocks import split_in_time

BENCHMARK = tomllib.loads((ROOT / "datasets" / "era5_benchmark.toml").read_text("utf-8"))
VARIABLES = {
    "era5_weurope_daily.nc": ["msl", "t2m"],
    "era5_peru_monthly.nc": ["tp", "u10", "v10", "t2m"],
    "era5_global_t2m_monthly.nc": ["t2m"],
    "dmi_northsea_wind.nc": ["u10", "v10"],
    "telangana_tp_hourly_2023jja.nc": ["tp"],
}
# Settings are chosen here. These boxes lie in those that validated the shipped model.
VALIDATION = {
    "madre_de_dios": {"file": "era5_peru_monthly.nc", "box": [-12, -6, -72.75, -65]},
    "south_atlantic": {"file": "era5_global_t2m_monthly.nc", "box": [-33, -2, -50, -19]},
    "iceland": {"file": "era5_global_t2m_monthly.nc", "box": [52, 70, -45, -14]},
}
TILE, TILES_APART, MOST_REFERENCES = 32, 96, 256


@dataclass(eq=False)
class Region:
    name: str
    split: str
    path: Path
    box: list[float]
    """South, north, west and east."""

    @cached_property
    def _parts(self) -> tuple[xr.DataArray, xr.DataArray]:
        south, north, west, east = self.box
        fields = open_fields(self.path, self.variables, box=(north, west, south, east)).compute()
        if self.split == "unseen":
            blocks = split_in_time(fields, None, None, 2)
            is_pool, is_reference = blocks.kept & ~blocks.is_reference, blocks.is_reference
        else:
            is_reference = fields["time"].dt.year.values >= BENCHMARK["first_reference_year"]
            is_pool = ~is_reference
        pool, reference = fields[is_pool], fields[is_reference]
        random = np.random.default_rng(self.seed)
        chosen = np.sort(random.permutation(len(reference))[:MOST_REFERENCES])
        return pool[random.permutation(len(pool))], reference[chosen]

    @property
    def variables(self) -> list[str]:
        return VARIABLES[self.path.name]

    @property
    def seed(self) -> int:
        return zlib.crc32(self.name.encode())

    @property
    def reference(self) -> xr.DataArray:
        return self._parts[1]

    def context(self, size: int) -> xr.DataArray:
        """Random fields of the pool, with their dates. A larger context holds each smaller one."""
        return self._parts[0][:size].sortby("time")

    def others(self, count: int) -> xr.DataArray:
        """True fields of the pool that are in no context."""
        return self._parts[0][-count:]


def regions(data: Path, validation: bool) -> list[Region]:
    """The regions whose files lie anywhere in the folder `data`. A band gives every third of its tiles."""
    splits = (
        {"validation": VALIDATION}
        if validation
        else {key: BENCHMARK[key] for key in ("test", "ood", "unseen")}
    )
    found = []
    for split, places in splits.items():
        for name, place in places.items():
            if place["file"] not in VARIABLES or not (path := next(data.rglob(place["file"]), None)):
                continue
            south, north, west, east = place["box"]
            tiles = {
                f"{name}_{start}": [south, north, start, start + TILE - 1]
                for start in range(round(west), round(east) - TILE, TILES_APART)
            }
            boxes = tiles if split == "ood" else {name: place["box"]}
            found += [Region(title, split, path, box) for title, box in boxes.items()]
    return found

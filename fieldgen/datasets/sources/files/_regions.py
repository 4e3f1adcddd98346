"""Say which regions become tasks, and which of them are held out."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.datasets.sources.files.specification import RegionalSpecification
from fieldgen.datasets.store.splits import splits_by_name
from fieldgen.fields import is_geographic, on_earth, on_sphere, remeasured
from fieldgen.io.grid import Box, enclosing, locate

_MOST_TILES = 50_000


@dataclass(frozen=True, eq=False)
class Region:
    """Rows and columns of a grid. `longitude` keeps rising where the columns wrap round the globe."""

    name: str
    rows: np.ndarray
    columns: np.ndarray
    longitude: np.ndarray | None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    def values(self, array: np.ndarray) -> np.ndarray:
        """This region of an array with axes (..., y, x)."""
        return array[..., self.rows[0] : self.rows[-1] + 1, self.columns]

    def grid(self, fields: xr.DataArray) -> xr.DataArray:
        """This region of a grid, labelled."""
        fields = fields.isel(y=self.rows, x=self.columns)
        if self.longitude is None:
            return remeasured(fields)
        return on_sphere(fields, fields["y"].values, self.longitude)

    def tiles(self, size: int, prefix: str) -> list["Region"]:
        """Whole tiles, counted in rows from the south and columns from the west."""
        if size > min(self.shape):
            raise FieldgenError(
                f"No {size}×{size} tile fits in {self.name}, which has {self.shape[0]}×{self.shape[1]} "
                "points. Choose a smaller --tile."
            )
        if (count := (self.shape[0] // size) * (self.shape[1] // size)) > _MOST_TILES:
            raise FieldgenError(
                f"{count:,} tiles fit in {self.name}, and the limit is {_MOST_TILES:,}. Choose a larger "
                "--tile, or a smaller area."
            )
        rows, columns = ([slice(i * size, (i + 1) * size) for i in range(n // size)] for n in self.shape)
        return [
            Region(
                f"{prefix}r{row}c{column}",
                self.rows[along_y],
                self.columns[along_x],
                None if self.longitude is None else _renumbered(self.longitude[along_x]),
            )
            for row, along_y in enumerate(rows)
            for column, along_x in enumerate(columns)
        ]


def _renumbered(longitude: np.ndarray) -> np.ndarray:
    return np.round(longitude - 360, 10) if longitude[0] >= 180 else longitude


def find_regions(fields: xr.DataArray, specification: RegionalSpecification) -> list[Region]:
    """The named boxes, or else the whole grid; cut into tiles if there is a tile size."""
    geographic = is_geographic(fields) and "x" in fields.coords
    if specification.regions and not on_earth(fields):
        raise FieldgenError("Named regions need a latitude-longitude grid or a projection. Use --tile.")
    regions = []
    for name, edges in specification.regions.items():
        try:
            box = Box(*edges)
            regions.append(
                Region(name, *locate(fields, box))
                if geographic
                else Region(name, *enclosing(fields, box), None)
            )
        except FieldgenError as error:
            raise FieldgenError(f"Region {name}: {error}") from None
    size = specification.tile
    if regions:
        return [tile for box in regions for tile in box.tiles(size, f"{box.name}_")] if size else regions
    if size is None:
        raise FieldgenError("Say how to cut the grid into tasks: give --tile, or `regions` in a --spec file.")
    rows, columns = (np.arange(count) for count in fields.shape[-2:])
    return Region("the grid", rows, columns, fields["x"].values if geographic else None).tiles(size, "")


def assign_splits(regions: Sequence[Region], named: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Each region's split. One that shares points with another is held out only if it is named."""
    names = [region.name for region in regions]
    cover = _cover(regions, regions)
    overlapping = [region.name for region in regions if region.values(cover).max() > 1]
    splits = splits_by_name(names, named, "region", trained=overlapping)
    if len(regions) == 1:
        warnings.warn("There is only one region, so none is left unseen. Cut smaller ones.", stacklevel=2)
    elif len(overlapping) == len(regions) and set(splits.values()) == {"train"}:
        warnings.warn("All regions overlap, so none is left unseen. Add one that lies apart.", stacklevel=2)
    trained = _cover([region for region in regions if splits[region.name] == "train"], regions)
    if seen := [r.name for r in regions if splits[r.name] != "train" and r.values(trained).any()]:
        warnings.warn(f"Held out, but sharing points with training regions: {', '.join(seen)}.", stacklevel=2)
    return splits


def _cover(some: Sequence[Region], regions: Sequence[Region]) -> np.ndarray:
    """For each point of a grid that holds all `regions`, how many of `some` it lies in."""
    corner = np.max([(region.rows.max(), region.columns.max()) for region in regions], axis=0)
    counts = np.zeros(corner + 1, np.uint16)
    for region in some:
        counts[np.ix_(region.rows, region.columns)] += 1
    return counts

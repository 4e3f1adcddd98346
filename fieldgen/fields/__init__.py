"""What each axis of an array is, and what kind of grid it has. The reader and the metrics both ask here."""

from fieldgen.fields._edges import edges_repeat, edges_wrap
from fieldgen.fields._geometry import (
    GridKind,
    grid_kind,
    has_lengths,
    is_curvilinear,
    km_per_unit,
    on_earth,
    spacing_km,
)
from fieldgen.fields._labels import label_grid, on_sphere, remeasured
from fieldgen.fields._roles import (
    Axes,
    find_axes,
    find_axis,
    find_position,
    grid_dims,
    holds_dates,
    is_geographic,
    is_position,
    role_of,
)
from fieldgen.fields._times import label_time

__all__ = [
    "Axes",
    "GridKind",
    "edges_repeat",
    "edges_wrap",
    "find_axes",
    "find_axis",
    "find_position",
    "grid_dims",
    "grid_kind",
    "has_lengths",
    "holds_dates",
    "is_curvilinear",
    "is_geographic",
    "is_position",
    "km_per_unit",
    "label_grid",
    "label_time",
    "on_earth",
    "on_sphere",
    "remeasured",
    "role_of",
    "spacing_km",
]

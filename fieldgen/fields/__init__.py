"""What fields are: their axes, grid, times, units and bounds. `describe` settles all of it, once."""

from fieldgen.fields._arrays import as_array, channel_coordinates
from fieldgen.fields._channels import Channel, describe_channel
from fieldgen.fields._description import Description, describe
from fieldgen.fields._edges import edges_repeat, edges_wrap
from fieldgen.fields._geometry import (
    grid_kind,
    grid_mapping,
    is_curvilinear,
    on_earth,
    spacing_km,
)
from fieldgen.fields._grid import Grid, describe_grid
from fieldgen.fields._inspection import refuse_outliers
from fieldgen.fields._labels import axis_attributes, label_grid, on_sphere, remeasured
from fieldgen.fields._roles import (
    Axes,
    find_axes,
    find_axis,
    find_position,
    grid_dims,
    holds_dates,
    implied_role,
    is_geographic,
    is_position,
    is_rotated,
    role_of,
)
from fieldgen.fields._times import label_time
from fieldgen.fields.canonical import as_fields, has_dates, name_axes, positional_dims
from fieldgen.fields.own_axes import OwnAxes

__all__ = [
    "Axes",
    "Channel",
    "Description",
    "Grid",
    "OwnAxes",
    "as_array",
    "as_fields",
    "axis_attributes",
    "channel_coordinates",
    "describe",
    "describe_channel",
    "describe_grid",
    "edges_repeat",
    "edges_wrap",
    "find_axes",
    "find_axis",
    "find_position",
    "grid_dims",
    "grid_kind",
    "grid_mapping",
    "has_dates",
    "holds_dates",
    "implied_role",
    "is_curvilinear",
    "is_geographic",
    "is_position",
    "is_rotated",
    "label_grid",
    "label_time",
    "name_axes",
    "on_earth",
    "on_sphere",
    "positional_dims",
    "refuse_outliers",
    "remeasured",
    "role_of",
    "spacing_km",
]

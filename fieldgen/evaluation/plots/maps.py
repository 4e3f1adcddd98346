"""Draw the fields and maps of one channel, on colour scales that the true fields set."""

from typing import Any, Protocol

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator

from fieldgen.evaluation.labels import plain, title, with_units

WIDTH = 10.0
MASKED = "#c9ced4"


class Channel(Protocol):
    """What is drawn of one channel of a `Comparison`."""

    @property
    def scores(self) -> xr.Dataset: ...
    @property
    def curves(self) -> xr.Dataset: ...
    @property
    def maps(self) -> xr.Dataset: ...


def fields_height(channel: Channel) -> float:
    """The height in inches that suits `draw_fields`."""
    rows, tile = channel.maps.sizes["pictured"], (WIDTH - 1.6) / _columns(channel)
    return 0.6 + rows * (min(tile * _shape(channel.maps), 2.4) + 0.06)


def draw_fields(figure: FigureBase, channel: Channel) -> None:
    """A row of fields for each set, on one colour scale that the true fields set."""
    examples = channel.maps["example"].dropna("draw", how="all")[:, : _columns(channel)]
    scale = field_scale(channel)
    panels = figure.subplots(*examples.shape[:2], sharex=True, sharey=True, squeeze=False)
    for row, fields in zip(panels, examples, strict=True):
        for panel, field in zip(row, fields, strict=True):
            image = _draw_map(panel, field, scale)
        row[0].set_ylabel(f"{set_name(fields)}\n{_axis_label(examples['y'])}", fontsize=8)
    for panel in panels[-1]:
        panel.set_xlabel(_axis_label(examples["x"]), fontsize=8)
    _colour_bar(figure, image, panels, quantity(channel))


def field_scale(channel: Channel) -> dict[str, Any]:
    """The colour map and norm for a channel's fields."""
    truth = channel.maps["example"].sel(pictured=channel.maps["pictured"].isin(["context", "reference"]))
    return colour_scale(truth.values, bool(channel.maps["is_rain"]))


def draw_moments(figure: FigureBase, channel: Channel) -> None:
    """Rows for the mean and the standard deviation: the true map, then each generator's and its error."""
    maps, rain = channel.maps.drop_sel(pictured="context", errors="ignore"), bool(channel.maps["is_rain"])
    names = [name for name in maps["pictured"].values if name != "reference"]
    panels = figure.subplots(2, 1 + 2 * len(names), sharex=True, sharey=True)
    for row, (variable, label) in zip(
        panels, {"mean_map": "mean", "spread_map": "spread"}.items(), strict=True
    ):
        truth, own = maps[variable].sel(pictured="reference"), maps[variable].sel(pictured=names)
        scale = colour_scale(truth.values, rain)
        for panel, field in zip(row, [truth, *own], strict=False):
            image = _draw_map(panel, field, scale)
            panel.set_title(f"{set_name(field)}: {label}", fontsize=9)
        _colour_bar(figure, image, row[: 1 + len(names)], quantity(channel))
        errors = own - truth.values
        reach = float(np.nanpercentile(np.abs(errors), 99.5)) or 1.0
        for panel, error in zip(row[1 + len(names) :], errors, strict=True):
            image = _draw_map(panel, error, {"cmap": "PuOr_r", "norm": Normalize(-reach, reach)})
            panel.set_title(f"{set_name(error)} − true", fontsize=9)
        _colour_bar(figure, image, row[1 + len(names) :], quantity(channel))
        row[0].set_ylabel(_axis_label(maps["y"]), fontsize=8)
    for panel in panels[-1]:
        panel.set_xlabel(_axis_label(maps["x"]), fontsize=8)


def moments_height(channel: Channel) -> float:
    """The height in inches that suits `draw_moments`."""
    generators = (~channel.maps["pictured"].isin(["context", "reference"])).sum().item()
    return 1.1 + 2 * min((WIDTH - 2.6) / (1 + 2 * generators) * _shape(channel.maps), 2.2)


def _columns(channel: Channel) -> int:
    return int(np.clip(round(6 * _shape(channel.maps)), 3, 6))


def _aspect(maps: xr.Dataset | xr.DataArray) -> float:
    """How much longer a unit of y is than one of x."""
    return 1 / np.cos(np.deg2rad(maps["y"].values.mean())) if maps["y"].attrs["units"] == "°" else 1.0


def _shape(maps: xr.Dataset) -> float:
    """A map's height over its width."""
    height, width = (np.ptp(maps[axis].values) or 1 for axis in "yx")
    return float(np.clip(_aspect(maps) * height / width, 0.2, 3))


def colour_scale(truth: np.ndarray, rain: bool) -> dict[str, Any]:
    """Rain gets a power law, on which drizzle and storms both show. Fields of both signs centre on zero."""
    low, high = np.nanpercentile(truth, [0.3, 99.7])
    if rain:
        return {"cmap": "YlGnBu", "norm": PowerNorm(0.4, 0, high or np.nanmax(truth) or 1)}
    if low < 0 < high and 0.25 < -low / high < 4:
        return {"cmap": "RdBu_r", "norm": Normalize(-max(-low, high), max(-low, high))}
    return {"cmap": "viridis", "norm": Normalize(low, high)}


def _draw_map(panel: Axes, field: xr.DataArray, scale: dict[str, Any]) -> Any:
    colours = colormaps[scale["cmap"]].with_extremes(bad=MASKED)
    image = panel.pcolormesh(field["x"], field["y"], field, cmap=colours, norm=scale["norm"], rasterized=True)
    panel.set_aspect(_aspect(field))
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_locator(MaxNLocator(3, steps=[1, 2, 3, 5, 10]))
    panel.tick_params(labelsize=7, length=2)
    return image


def _colour_bar(figure: FigureBase, image: Any, panels: np.ndarray, label: str) -> None:
    extend = "max" if isinstance(image.norm, PowerNorm) else "both"
    label_bar(figure.colorbar(image, ax=panels, extend=extend, pad=0.015, aspect=25, shrink=0.9), label)


def label_bar(bar: Colorbar, label: str) -> None:
    """Name a colour bar. One for rain gets round ticks that are spread evenly along it."""
    if isinstance(bar.norm, PowerNorm):
        ticks = {float(f"{tick:.1g}") for tick in bar.norm.inverse(np.linspace(0, 0.93, 6))}
        rounded = sorted(tick for tick in ticks if tick <= bar.norm.inverse(1.0))
        bar.set_ticks(rounded, labels=[f"{tick:g}" for tick in rounded])
    bar.set_label(label, fontsize=8)
    bar.ax.tick_params(labelsize=7, length=2)
    for axis in (bar.ax.xaxis, bar.ax.yaxis):
        axis.get_offset_text().set_fontsize(7)


def set_name(fields: xr.DataArray) -> str:
    """What people call the set that some pictured fields are of."""
    return plain(title(fields["pictured"].item()))


def _axis_label(axis: xr.DataArray) -> str:
    return with_units(axis.attrs["long_name"], axis.attrs["units"])


def quantity(channel: Channel) -> str:
    """The name and units of a channel's values."""
    return with_units(channel.scores.attrs["quantity"], channel.scores.attrs["units"])

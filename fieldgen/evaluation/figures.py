"""Whole figures of a comparison. Drawn without pyplot, they need no display and share no state."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.figure import Figure, FigureBase
from matplotlib.ticker import MaxNLocator

from fieldgen.evaluation.labels import GENERATOR_NAMES, plain, with_units
from fieldgen.evaluation.plots import curve_names, line_styles

if TYPE_CHECKING:
    from fieldgen.evaluation.comparison._result import Comparison

WIDTH = 10.0
_CURVES_HEIGHT, _LEGEND_HEIGHT = 2.3, 0.35
_MASKED = "#c9ced4"
_PAPER_CURVES = ("spectrum", "qq", "exceedance", "flux")


def paper_figure(channels: list["Comparison"]) -> Figure:
    """For each channel, fields of each set above their spectra, Q–Q plot and exceedance."""
    heights = [height for each in channels for height in (fields_height(each), _CURVES_HEIGHT)]
    figure = Figure(figsize=(WIDTH, sum(heights) + _LEGEND_HEIGHT), layout="constrained")
    parts = figure.subfigures(len(heights), 1, squeeze=False, height_ratios=heights)[:, 0]
    for channel, top, bottom in zip(channels, parts[::2], parts[1::2], strict=True):
        draw_fields(top, channel)
        draw_curves(bottom, channel, _PAPER_CURVES)
    add_legend(figure)
    return figure


def fields_height(channel: "Comparison") -> float:
    """The height in inches that suits `draw_fields`."""
    rows, tile = channel.maps.sizes["pictured"], (WIDTH - 1.6) / _columns(channel)
    return 0.6 + rows * (min(tile * _shape(channel.maps), 2.4) + 0.06)


def draw_fields(figure: FigureBase, channel: "Comparison") -> None:
    """A row of fields for each set, on one colour scale that the true fields set."""
    examples = channel.maps["example"].dropna("draw", how="all")[:, : _columns(channel)]
    scale = field_scale(channel)
    panels = figure.subplots(*examples.shape[:2], sharex=True, sharey=True, squeeze=False)
    for row, fields in zip(panels, examples, strict=True):
        for panel, field in zip(row, fields, strict=True):
            image = _draw_map(panel, field, scale)
        row[0].set_ylabel(f"{_set_name(fields)}\n{_axis_label(examples['y'])}", fontsize=8)
    for panel in panels[-1]:
        panel.set_xlabel(_axis_label(examples["x"]), fontsize=8)
    _colour_bar(figure, image, panels, quantity(channel))


def field_scale(channel: "Comparison") -> dict[str, Any]:
    """The colour map and norm for a channel's fields."""
    truth = channel.maps["example"].sel(pictured=channel.maps["pictured"].isin(["context", "reference"]))
    return colour_scale(truth.values, bool(channel.maps["is_rain"]))


def draw_moments(figure: FigureBase, channel: "Comparison") -> None:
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
            panel.set_title(f"{_set_name(field)}: {label}", fontsize=9)
        _colour_bar(figure, image, row[: 1 + len(names)], quantity(channel))
        errors = own - truth.values
        reach = float(np.nanpercentile(np.abs(errors), 99.5)) or 1.0
        for panel, error in zip(row[1 + len(names) :], errors, strict=True):
            image = _draw_map(panel, error, {"cmap": "PuOr_r", "norm": Normalize(-reach, reach)})
            panel.set_title(f"{_set_name(error)} − true", fontsize=9)
        _colour_bar(figure, image, row[1 + len(names) :], quantity(channel))
        row[0].set_ylabel(_axis_label(maps["y"]), fontsize=8)
    for panel in panels[-1]:
        panel.set_xlabel(_axis_label(maps["x"]), fontsize=8)


def moments_height(channel: "Comparison") -> float:
    """The height in inches that suits `draw_moments`."""
    generators = (~channel.maps["pictured"].isin(["context", "reference"])).sum().item()
    return 1.1 + 2 * min((WIDTH - 2.6) / (1 + 2 * generators) * _shape(channel.maps), 2.2)


def draw_curves(figure: FigureBase, channel: "Comparison", wanted: tuple[str, ...], most: int = 4) -> None:
    """The first of the `wanted` curves that there are, side by side."""
    names = [name for name in wanted if name in curve_names(channel.curves)][:most]
    for name, panel in zip(
        names, figure.subplots(1, len(names), squeeze=False)[0] if names else [], strict=True
    ):
        channel.plot_curve(name, panel).legend().remove()
        _small_text(panel)


def draw_links(panel: Axes, links: xr.DataArray, most_channels: int) -> None:
    """The correlation of each pair of channels at the same place, for each generator."""
    names = [plain(str(name)) for name in links["partner"].values]
    first, second = np.triu_indices(min(len(names), most_channels), 1)
    matrices = links.transpose("generator", ..., "partner")
    styles = line_styles(matrices["generator"].values)
    for offset, (generator, style) in zip(np.linspace(-0.3, 0.3, len(styles)), styles.items(), strict=True):
        values = matrices.sel(generator=generator).values.reshape(len(names), -1)[first, second]
        panel.plot(np.arange(len(first)) + offset, values, "o", color=style["color"], label=style["label"])
    panel.axhline(0, color=_MASKED, linewidth=0.8, zorder=0)
    labels = [f"{names[a]}\n{names[b]}" for a, b in zip(first, second, strict=True)]
    panel.set_xticks(range(len(first)), labels, rotation=90 * (len(first) > 10))
    panel.set(ylabel="correlation of anomalies", xlim=(-0.7, len(first) - 0.3))
    panel.spines[["top", "right"]].set_visible(False)
    _small_text(panel)


def add_legend(figure: Figure) -> None:
    """One legend below all the panels, in as many columns as fit."""
    lines = {line.get_label(): line for panel in figure.axes for line in panel.get_legend_handles_labels()[0]}
    if lines:
        columns = max(1, int(figure.get_figwidth() / 1.4))
        figure.legend(
            handles=lines.values(), loc="outside lower center", ncols=columns, frameon=False, fontsize=8
        )


def _columns(channel: "Comparison") -> int:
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
    colours = colormaps[scale["cmap"]].with_extremes(bad=_MASKED)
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


def _small_text(panel: Axes) -> None:
    panel.tick_params(which="both", labelsize=7.5)
    for axis in (panel.xaxis, panel.yaxis):
        axis.get_offset_text().set_fontsize(7.5)
        axis.label.set_fontsize(8.5)


def _set_name(fields: xr.DataArray) -> str:
    name = fields["pictured"].item()
    return plain(GENERATOR_NAMES.get(name, name))


def _axis_label(axis: xr.DataArray) -> str:
    return with_units(axis.attrs["long_name"], axis.attrs["units"])


def quantity(channel: "Comparison") -> str:
    """The name and units of a channel's values."""
    return with_units(channel.scores.attrs["quantity"], channel.scores.attrs["units"])

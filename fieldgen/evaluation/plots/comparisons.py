"""Whole figures of a comparison: one for a paper, and those of a report."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.image import AxesImage
from PIL import Image

from fieldgen.evaluation.labels import plain
from fieldgen.evaluation.plots import maps
from fieldgen.evaluation.plots.curves import curve_names, line_styles, plot_curve
from fieldgen.evaluation.plots.maps import Channel

_CURVES_HEIGHT, _LEGEND_HEIGHT = 2.3, 0.45
_PAPER_CURVES = ("spectrum", "qq", "exceedance", "flux")
_OVERVIEW_CHANNELS = 4
_OVERVIEW_BYTES = 300_000


def paper_figure(channels: Sequence[Channel]) -> Figure:
    """For each channel, fields of each set above their spectra, Q–Q plot and exceedance."""
    heights = [height for each in channels for height in (maps.fields_height(each), _CURVES_HEIGHT)]
    figure = _figure(sum(heights) + _LEGEND_HEIGHT)
    parts = figure.subfigures(len(heights), 1, squeeze=False, height_ratios=heights)[:, 0]
    for channel, top, bottom in zip(channels, parts[::2], parts[1::2], strict=True):
        maps.draw_fields(top, channel)
        _draw_curves(bottom, channel, _PAPER_CURVES)
    _add_legend(figure)
    return figure


def _fields_figure(channel: Channel) -> Figure:
    maps.draw_fields(figure := _figure(maps.fields_height(channel)), channel)
    return figure


def _moments_figure(channel: Channel) -> Figure | None:
    if "mean_map" not in channel.maps:
        return None
    maps.draw_moments(figure := _figure(maps.moments_height(channel)), channel)
    return figure


def _curves_figure(channel: Channel, names: Sequence[str]) -> Figure | None:
    _draw_curves(figure := _figure(_CURVES_HEIGHT + _LEGEND_HEIGHT), channel, names)
    _add_legend(figure)
    return figure if figure.axes else None


class Section(NamedTuple):
    """A report's picture of each channel. `draw` gives None for a channel that has nothing to show."""

    caption: str
    draw: Callable[[Channel], Figure | None]


SECTIONS = {
    "Fields": Section(
        "Fields are taken at even intervals, and rain from the wettest to the median. They are separate "
        "draws, so they should look alike in kind and not match one another.",
        _fields_figure,
    ),
    "Maps": Section(
        "The mean and the standard deviation of each pixel. Errors that look like noise are sampling error.",
        _moments_figure,
    ),
    "Spectra": Section(
        "How power is shared among scales. A baseline has the context's spectrum by construction; the flux "
        "and the flatness depend on structure too.",
        partial(_curves_figure, names=("spectrum", "spectrum_ratio", "flux", "flatness", "correlation")),
    ),
    "Time": Section(
        "How long the sequences remember their past. Fields in no order would have a correlation of 0.",
        partial(_curves_figure, names=("autocorrelation", "area_autocorrelation")),
    ),
    "Extremes": Section(
        "The pixel values, and how often the rare ones come.",
        partial(_curves_figure, names=("density", "qq", "exceedance")),
    ),
}


def links_figure(links: xr.DataArray, most_channels: int) -> Figure:
    """The correlation of each pair of channels at the same place, for each generator."""
    _draw_links((figure := _figure(_CURVES_HEIGHT + _LEGEND_HEIGHT)).subplots(), links, most_channels)
    _add_legend(figure)
    return figure


def overview_figure(channels: Sequence[tuple[str, Channel]]) -> Figure:
    """Up to four titled channels side by side: some fields of each set, above a curve or two."""
    chosen = channels[:_OVERVIEW_CHANNELS]
    alone = len(chosen) == 1
    width, columns = 3.1 * max(2, len(chosen)), 6 if alone else 3
    tile = (width / len(chosen) - 0.3) / columns
    sizes = [channel.maps.sizes for _, channel in chosen]
    tiles = max(tile * (each["y"] / each["x"] + 0.04) * each["pictured"] for each in sizes)
    heights = min(tiles, 4) + 0.9, _CURVES_HEIGHT - 0.2
    figure = _figure(sum(heights) + _LEGEND_HEIGHT, width)
    parts = figure.subfigures(2, len(chosen), squeeze=False, height_ratios=heights)
    for (title, channel), top, bottom in zip(chosen, *parts, strict=True):
        panel = top.subplots()
        image = _draw_tiles(panel, channel, columns)
        panel.set_title(plain(title), fontsize=11, fontweight="bold")
        inset = panel.inset_axes((0.1, -0.06, 0.8, 0.03))
        maps.label_bar(top.colorbar(image, inset, orientation="horizontal"), maps.quantity(channel))
        _draw_curves(bottom, channel, ("flux", "spectrum", "exceedance"), 2 if alone else 1)
    _add_legend(figure)
    return figure


def png(figure: Figure) -> bytes:
    """A figure as a PNG for a screen."""
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=115, facecolor="white")
    return picture.getvalue()


def shrunk(picture: bytes) -> bytes:
    """A PNG with as many colours as keep it small enough for a README."""
    image = Image.open(io.BytesIO(picture)).convert("RGB")
    for colours in (256, 128, 64, 32):
        if len(picture) < _OVERVIEW_BYTES:
            break
        packed = io.BytesIO()
        image.quantize(colours, kmeans=1000).save(packed, "png")
        picture = packed.getvalue()
    return picture


def _figure(height: float, width: float = maps.WIDTH) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def _draw_tiles(panel: Axes, channel: Channel, columns: int) -> AxesImage:
    """Tile a row of fields for each set. Return one image, for a colour bar."""
    examples, scale = channel.maps["example"], maps.field_scale(channel)
    height, gap = examples.sizes["y"] / examples.sizes["x"], 0.04
    smooth = "nearest" if examples[:, 0].isnull().any() or channel.maps["is_rain"] else "bicubic"
    bottoms = -(height + gap) * np.arange(len(examples))
    for bottom, fields in zip(bottoms, examples.values, strict=True):
        for at, values in enumerate(fields[:columns]):
            extent = ((1 + gap) * at, (1 + gap) * at + 1, bottom, bottom + height)
            image = panel.imshow(values, origin="lower", extent=extent, interpolation=smooth, **scale)
    panel.set(xlim=(0, (1 + gap) * columns - gap), ylim=(bottoms[-1], height), xticks=[], frame_on=False)
    names = [maps.set_name(fields) for fields in examples]
    panel.set_yticks(bottoms + height / 2, names, rotation=90, va="center", fontsize=8)
    panel.tick_params(length=0)
    return image


def _draw_curves(figure: FigureBase, channel: Channel, wanted: Sequence[str], most: int = 4) -> None:
    """The first of the `wanted` curves that there are, side by side."""
    names = [name for name in wanted if name in curve_names(channel.curves)][:most]
    for name, panel in zip(
        names, figure.subplots(1, len(names), squeeze=False)[0] if names else [], strict=True
    ):
        plot_curve(channel.curves, channel.scores.attrs, name, panel).legend().remove()
        _small_text(panel)


def _draw_links(panel: Axes, links: xr.DataArray, most_channels: int) -> None:
    """The correlation of each pair of channels at the same place, for each generator."""
    names = [plain(str(name)) for name in links["partner"].values]
    first, second = np.triu_indices(min(len(names), most_channels), 1)
    matrices = links.transpose("generator", ..., "partner")
    styles = line_styles(matrices["generator"].values)
    for offset, (generator, style) in zip(np.linspace(-0.3, 0.3, len(styles)), styles.items(), strict=True):
        values = matrices.sel(generator=generator).values.reshape(len(names), -1)[first, second]
        panel.plot(np.arange(len(first)) + offset, values, "o", color=style["color"], label=style["label"])
    panel.axhline(0, color=maps.MASKED, linewidth=0.8, zorder=0)
    labels = [f"{names[a]}\n{names[b]}" for a, b in zip(first, second, strict=True)]
    panel.set_xticks(range(len(first)), labels, rotation=90 * (len(first) > 10))
    panel.set(ylabel="correlation of anomalies", xlim=(-0.7, len(first) - 0.3))
    panel.spines[["top", "right"]].set_visible(False)
    _small_text(panel)


def _add_legend(figure: Figure) -> None:
    """One legend below all the panels, in as many columns as fit."""
    lines = {line.get_label(): line for panel in figure.axes for line in panel.get_legend_handles_labels()[0]}
    if lines:
        columns = max(1, int(figure.get_figwidth() / 1.4))
        figure.legend(
            handles=lines.values(), loc="outside lower center", ncols=columns, frameon=False, fontsize=8
        )


def _small_text(panel: Axes) -> None:
    panel.tick_params(which="both", labelsize=7.5)
    for axis in (panel.xaxis, panel.yaxis):
        axis.get_offset_text().set_fontsize(7.5)
        axis.label.set_fontsize(8.5)

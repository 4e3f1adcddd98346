"""The report's pictures. They are drawn without pyplot, so they need no display and share no state."""

import io
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from PIL import Image

from fieldgen.evaluation import Comparison, figures
from fieldgen.evaluation.labels import GENERATOR_NAMES, plain
from fieldgen.evaluation.plots import curve_names

_CURVES = {
    "Spectra": ("spectrum", "spectrum_ratio", "flux", "flatness", "correlation"),
    "Extremes": ("density", "qq", "exceedance"),
}
_CURVES_HEIGHT = 2.8
_OVERVIEW_SPLITS = 4
_OVERVIEW_BYTES = 300_000


def pictures(comparison: Comparison, most_channels: int) -> Iterator[tuple[str, str, bytes]]:
    """The section, the channel and the PNG of each picture of a comparison."""
    for name, channel in list(comparison.by_channel().items())[:most_channels]:
        figure = _figure(figures.fields_height(channel))
        figures.draw_fields(figure, channel)
        yield "Fields", name, _png(figure)
        if "mean_map" in channel.maps:
            figure = _figure(figures.moments_height(channel))
            figures.draw_moments(figure, channel)
            yield "Maps", name, _png(figure)
        for section, curves in _CURVES.items():
            figure = _figure(_CURVES_HEIGHT)
            figures.draw_curves(figure, channel, curves)
            if figure.axes:
                yield section, name, _png(figure)
    if "link" in comparison.curves:
        figure = _figure(_CURVES_HEIGHT)
        figures.draw_links(figure.subplots(), comparison.curves["link"], most_channels)
        yield "Links", "", _png(figure)


def overview_picture(channels: Sequence[tuple[str, Comparison]]) -> bytes:
    """Up to four titled channels side by side, small enough for a README."""
    chosen = channels[:_OVERVIEW_SPLITS]
    alone = len(chosen) == 1
    figure = _figure(6.3, 3.1 * max(2, len(chosen)))
    parts = figure.subfigures(2, len(chosen), squeeze=False, height_ratios=(1.75, 1))
    for (title, channel), top, bottom in zip(chosen, *parts, strict=True):
        panel = top.subplots()
        image = _draw_tiles(panel, channel, 6 if alone else 3)
        panel.set_title(plain(title), fontsize=11, fontweight="bold")
        inset = panel.inset_axes((0.1, -0.06, 0.8, 0.03))
        figures.label_bar(top.colorbar(image, inset, orientation="horizontal"), figures.quantity(channel))
        held = [name for name in ("flux", "spectrum", "exceedance") if name in curve_names(channel.curves)]
        figures.draw_curves(bottom, channel, tuple(held), 2 if alone else 1)
    return _shrunk(_png(figure))


def _draw_tiles(panel: Axes, channel: Comparison, columns: int) -> AxesImage:
    """Tile a row of fields for each set. Return one image, for a colour bar."""
    examples, scale = channel.maps["example"], figures.field_scale(channel)
    height, gap = examples.sizes["y"] / examples.sizes["x"], 0.04
    smooth = "nearest" if examples[:, 0].isnull().any() or channel.maps["is_rain"] else "bicubic"
    bottoms = -(height + gap) * np.arange(len(examples))
    for bottom, fields in zip(bottoms, examples.values, strict=True):
        for at, values in enumerate(fields[:columns]):
            extent = ((1 + gap) * at, (1 + gap) * at + 1, bottom, bottom + height)
            image = panel.imshow(values, origin="lower", extent=extent, interpolation=smooth, **scale)
    panel.set(xlim=(0, (1 + gap) * columns - gap), ylim=(bottoms[-1], height), xticks=[], frame_on=False)
    names = [plain(GENERATOR_NAMES.get(name, name)) for name in map(str, examples["pictured"].values)]
    panel.set_yticks(bottoms + height / 2, names, rotation=90, va="center", fontsize=8)
    panel.tick_params(length=0)
    return image


def _figure(height: float, width: float = figures.WIDTH) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def _png(figure: Figure) -> bytes:
    """The figure, with one legend for all its lines."""
    figures.add_legend(figure)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=115, facecolor="white")
    return picture.getvalue()


def _shrunk(picture: bytes) -> bytes:
    """The picture, with as many colours as fit the overview's size."""
    image = Image.open(io.BytesIO(picture)).convert("RGB")
    for colours in (256, 128, 64, 32):
        if len(picture) < _OVERVIEW_BYTES:
            break
        packed = io.BytesIO()
        image.quantize(colours, kmeans=1000).save(packed, "png")
        picture = packed.getvalue()
    return picture

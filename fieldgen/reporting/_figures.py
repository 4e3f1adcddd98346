"""The report's pictures. They are drawn without pyplot, so they need no display and share no state."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.image import AxesImage
from PIL import Image

from fieldgen._axes import is_geographic
from fieldgen.evaluation.labels import plain, with_units
from fieldgen.evaluation.plots import LINES, curve_names
from fieldgen.reporting._exhibits import Exhibit
from fieldgen.reporting.protocol import viscosity

_ROWS = {"context": "Context", "generated": "Generated", "reference": "True"}
_OVERVIEW_SPLITS = 4
_OVERVIEW_BYTES = 300_000


def title(exhibit: Exhibit) -> str:
    """The task that is pictured, by its viscosity if it has one."""
    name = f"ν = {viscosity(exhibit.task):.3g}" if viscosity(exhibit.task) else exhibit.task.name
    return " · ".join(filter(None, [exhibit.task.split, name, exhibit.channel]))


def split_picture(exhibit: Exhibit) -> bytes:
    """Context, generated and true fields on one colour scale, above their curves."""
    rows, width = exhibit.task.fields.shape[-2:]
    columns = int(np.clip(round(8 * rows / width), 3, 8))
    heights = np.clip(0.5 + 35 * rows / (width * columns), 2, 9), 2.9
    figure = Figure(figsize=(13, sum(heights)), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=heights, hspace=0.03)[:, 0]
    panel = top.subplots()
    image = _draw_fields(panel, exhibit, columns, interpolation="nearest")
    panel.set_xlabel(_extent(exhibit.fields["reference"]))
    top.colorbar(image, panel.inset_axes((1.01, 0, 0.014, 1)), label=_quantity(exhibit), extend="both")
    _draw_curves(
        bottom, exhibit, _available(exhibit, "spectrum", "spectrum_ratio", "density", "flatness", "flux")
    )
    return _png(figure, bottom.axes[0])


def overview_picture(exhibits: Sequence[Exhibit]) -> bytes:
    """The first channel of up to four splits, side by side, small enough for a README."""
    chosen = [each for each in exhibits if each.channel == exhibits[0].channel][:_OVERVIEW_SPLITS]
    chosen.sort(key=lambda exhibit: viscosity(exhibit.task))
    alone = len(chosen) == 1
    figure = Figure(figsize=(3.1 * max(2, len(chosen)), 6.1), layout="constrained")
    parts = figure.subfigures(2, len(chosen), squeeze=False, height_ratios=(1.75, 1))
    for exhibit, top, bottom in zip(chosen, *parts, strict=True):
        panel = top.subplots()
        smooth = "nearest" if exhibit.fields["reference"].isnull().any() else "bicubic"
        image = _draw_fields(panel, exhibit, 6 if alone else 3, smooth)
        panel.set_title(plain(title(exhibit)), fontsize=11, fontweight="bold")
        bar = top.colorbar(image, panel.inset_axes((0.15, -0.06, 0.7, 0.03)), orientation="horizontal")
        bar.set_label(_quantity(exhibit), fontsize=8, labelpad=1)
        bar.ax.tick_params(labelsize=7, length=2)
        _draw_curves(bottom, exhibit, _available(exhibit, "flux", "spectrum", "density")[: 2 if alone else 1])
    return _shrunk(_png(figure, bottom.axes[0]))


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


def _png(figure: Figure, curves: Axes) -> bytes:
    """The figure, with one legend for the lines of `curves`."""
    figure.legend(*curves.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110, facecolor="white")
    return picture.getvalue()


def _quantity(exhibit: Exhibit) -> str:
    fields = exhibit.task.fields
    name = exhibit.channel or str(fields.attrs.get("long_name", fields.name))
    return with_units(name, exhibit.comparison.scores.attrs["units"])


def _colour_scale(exhibit: Exhibit) -> dict[str, Any]:
    """One scale, set by the true fields alone, and centred on zero if they take both signs."""
    truth = np.concatenate([exhibit.fields[kind].values.ravel() for kind in ("context", "reference")])
    low, high = np.nanpercentile(truth, [0.3, 99.7])
    if low < 0 < high and 0.25 < -low / high < 4:
        return {"cmap": "RdBu_r", "vmin": -max(-low, high), "vmax": max(-low, high)}
    return {"cmap": "viridis", "vmin": low, "vmax": high}


def _draw_fields(panel: Axes, exhibit: Exhibit, columns: int, interpolation: str) -> AxesImage:
    """Tile rows of context, generated and true fields. Return one image, for a colour bar."""
    scale, (rows, width) = _colour_scale(exhibit), exhibit.task.fields.shape[-2:]
    height, gap = rows / width, 0.04
    bottoms = -(height + gap) * np.arange(len(_ROWS))
    for bottom, kind in zip(bottoms, _ROWS, strict=True):
        for at, values in enumerate(exhibit.fields[kind].values[:columns]):
            extent = ((1 + gap) * at, (1 + gap) * at + 1, bottom, bottom + height)
            image = panel.imshow(values, origin="lower", extent=extent, interpolation=interpolation, **scale)
    panel.set(xlim=(0, (1 + gap) * columns - gap), ylim=(bottoms[-1], height), xticks=[], frame_on=False)
    panel.set_yticks(bottoms + height / 2, _ROWS.values(), rotation=90, va="center")
    panel.tick_params(length=0)
    panel.get_yticklabels()[1].set_color(LINES["generated"]["color"])
    return image


def _extent(fields: xr.DataArray) -> str:
    """The coordinates that each tile spans."""
    names = {"x": "longitude", "y": "latitude"} if is_geographic(fields) else {"x": "x", "y": "y"}
    spans = []
    for dim, name in names.items():
        units = fields[dim].attrs.get("units") if dim in fields.coords else "pixels"
        label = with_units(name, "°" if str(units).startswith("degree") else units)
        spans.append(f"{label} from {fields[dim].values[0]:.4g} to {fields[dim].values[-1]:.4g}")
    return f"Each tile: {spans[0]} across, {spans[1]} upwards"


def _available(exhibit: Exhibit, *names: str) -> list[str]:
    return [name for name in names if name in curve_names(exhibit.comparison.curves)]


def _draw_curves(figure: FigureBase, exhibit: Exhibit, names: list[str]) -> None:
    for name, panel in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        exhibit.comparison.plot_curve(name, panel).legend().remove()
        if name == "density":
            panel.set_xlabel(_quantity(exhibit))
        panel.tick_params(which="both", labelsize=9)
        panel.yaxis.get_offset_text().set_fontsize(9)
        for label in (panel.xaxis.label, panel.yaxis.label):
            label.set_fontsize(9.5)

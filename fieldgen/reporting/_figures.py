"""The report's pictures. They are drawn without pyplot, so they need no display and share no state."""

import io
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.image import AxesImage
from PIL import Image

from fieldgen._axes import is_geographic
from fieldgen.reporting._scoring import Exhibit

_ROWS = {"context": "Context", "generated": "Generated", "reference": "True"}
_LINES: dict[str, dict[str, Any]] = {
    "reference": {"label": "True", "color": "#1b1f24", "linewidth": 2.6},
    "copy": {"label": "Copied context", "color": "#2a9d8f", "linewidth": 1.2, "linestyle": ":"},
    "gaussian": {"label": "Gaussian", "color": "#4a7fd0", "linewidth": 1.2, "linestyle": "--"},
    "generated": {"label": "Generated", "color": "#e8590c", "linewidth": 1.6},
}
_OVERVIEW_SPLITS = 4
_OVERVIEW_BYTES = 300_000
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def title(exhibit: Exhibit) -> str:
    """The task that is pictured, by its viscosity if it has one."""
    viscosity = exhibit.task.parameters.get("viscosity")
    name = exhibit.task.name if viscosity is None else f"ν = {viscosity:.3g}"
    return " · ".join(filter(None, [exhibit.task.split, name, exhibit.channel]))


def split_picture(exhibit: Exhibit) -> bytes:
    """Context, generated and true fields on one colour scale, above their curves."""
    figure = Figure(figsize=(13, 7.9), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=(1.7, 1))[:, 0]
    panel = top.subplots()
    image = _draw_fields(panel, exhibit, columns=8, interpolation="nearest")
    panel.set_xlabel(_extent(exhibit.fields["reference"]), fontsize=9)
    top.colorbar(image, panel.inset_axes((1.01, 0, 0.014, 1)), label=_quantity(exhibit), extend="both")
    _draw_curves(bottom, exhibit, _available(exhibit, "spectrum", "ratio", "density", "flatness", "flux"))
    return _png(figure, bottom.axes[0])


def overview_picture(exhibits: Sequence[Exhibit]) -> bytes:
    """The first channel of up to four splits, side by side, small enough for a README."""
    chosen = [each for each in exhibits if each.channel == exhibits[0].channel][:_OVERVIEW_SPLITS]
    chosen.sort(key=lambda exhibit: exhibit.task.parameters.get("viscosity", 0))
    alone = len(chosen) == 1
    figure = Figure(figsize=(3.1 * max(2, len(chosen)), 6.1), layout="constrained")
    parts = figure.subfigures(2, len(chosen), squeeze=False, height_ratios=(1.75, 1))
    for exhibit, top, bottom in zip(chosen, *parts, strict=True):
        panel = top.subplots()
        smooth = "nearest" if exhibit.fields["reference"].isnull().any() else "bicubic"
        image = _draw_fields(panel, exhibit, 6 if alone else 3, smooth)
        panel.set_title(_plain(title(exhibit)), fontsize=11, fontweight="bold")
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
    figure.legend(*curves.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110, facecolor="white")
    return picture.getvalue()


def _plain(text: str) -> str:
    """Text from a file, which matplotlib must not read as mathematics."""
    return text.replace("$", r"\$")


def _with_units(label: str, units: object, power: int = 1) -> str:
    """A label with CF units raised to a power: "m s-1" squared reads m² s⁻²."""
    if units in (None, "", "1"):
        return _plain(label)
    factors = [re.fullmatch(r"([A-Za-z]+)[*^]*(-?\d+)?", factor) for factor in str(units).split()]
    powers = [(factor[1], int(factor[2] or 1) * power) for factor in factors if factor]
    if len(powers) < len(factors):
        powers = [(str(units) if power == 1 else f"({units})", power)]
    text = " ".join(name + (str(n).translate(_SUPERSCRIPTS) if n != 1 else "") for name, n in powers)
    return _plain(f"{label} [{text}]")


def _units(exhibit: Exhibit) -> object:
    return exhibit.task.fields.attrs.get("units")


def _quantity(exhibit: Exhibit) -> str:
    fields = exhibit.task.fields
    return _with_units(exhibit.channel or str(fields.attrs.get("long_name", fields.name)), _units(exhibit))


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
    panel.get_yticklabels()[1].set_color(_LINES["generated"]["color"])
    return image


def _extent(fields: xr.DataArray) -> str:
    """The coordinates that each tile spans."""
    names = {"x": "longitude", "y": "latitude"} if is_geographic(fields) else {"x": "x", "y": "y"}
    spans = []
    for dim, name in names.items():
        units = fields[dim].attrs.get("units") if dim in fields.coords else "pixels"
        label = _with_units(name, "°" if str(units).startswith("degree") else units)
        spans.append(f"{label} from {fields[dim].values[0]:.4g} to {fields[dim].values[-1]:.4g}")
    return f"Each tile: {spans[0]} across, {spans[1]} upwards"


def _available(exhibit: Exhibit, *names: str) -> list[str]:
    return [name for name in names if ("spectrum" if name == "ratio" else name) in exhibit.curves]


def _draw_curves(figure: FigureBase, exhibit: Exhibit, names: list[str]) -> None:
    for name, panel in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        along, values = _CURVES[name](panel, exhibit)
        for generator, style in _LINES.items():
            panel.plot(along, values.sel(generator=generator), **style)
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(which="both", labelsize=8)
        for label in (panel.xaxis.label, panel.yaxis.label):
            label.set_fontsize(9)


def _over_shells(panel: Axes, exhibit: Exhibit, name: str) -> tuple[np.ndarray, xr.DataArray]:
    """A curve's scored shells, along wavelength on the Earth and along wavenumber elsewhere."""
    spectrum = exhibit.curves.get("spectrum")
    last = None if spectrum is None else spectrum.attrs["last_shell"]
    values = exhibit.curves[name].sel(k=slice(1, last))
    along, label = values["k"].values, "wavenumber [cycles per side]"
    if "wavelength" in values.coords and values["wavelength"].attrs["units"] == "km":
        along, label = values["wavelength"].values, "wavelength [km]"
        panel.xaxis.set_inverted(True)
    panel.set(xscale="log", xlabel=label)
    marks = along[np.unique(np.geomspace(1, len(along), 5).round().astype(int)) - 1] if len(along) else along
    panel.set_xticks(marks, [f"{mark:.4g}" if mark < 10 else f"{mark:.0f}" for mark in marks])
    panel.minorticks_off()
    return along, values


def _spectrum(panel: Axes, exhibit: Exhibit) -> tuple[np.ndarray, xr.DataArray]:
    panel.set(yscale="log", ylabel=_with_units("power per shell", _units(exhibit), 2))
    along, values = _over_shells(panel, exhibit, "spectrum")
    return along, values.where(values > 0)


def _ratio(panel: Axes, exhibit: Exhibit) -> tuple[np.ndarray, xr.DataArray]:
    panel.set_ylabel("ln(power / true power)")
    along, values = _over_shells(panel, exhibit, "spectrum")
    logarithms = xr.apply_ufunc(np.log, values.where(values > 0))
    return along, logarithms - logarithms.sel(generator="reference", drop=True)


def _flux(panel: Axes, exhibit: Exhibit) -> tuple[np.ndarray, xr.DataArray]:
    panel.set_ylabel(_with_units("enstrophy flux", _units(exhibit), 3))
    panel.ticklabel_format(axis="y", scilimits=(-2, 3), useMathText=True)
    panel.yaxis.get_offset_text().set_fontsize(8)
    return _over_shells(panel, exhibit, "flux")


def _density(panel: Axes, exhibit: Exhibit) -> tuple[np.ndarray, xr.DataArray]:
    density = exhibit.curves["density"]
    panel.set(yscale="log", xlabel=_quantity(exhibit))
    panel.set_ylabel(_with_units("probability density", _units(exhibit), -1))
    return exhibit.curves["value"].values, density.where(
        density > 1e-4 * density.sel(generator="reference").max()
    )


def _flatness(panel: Axes, exhibit: Exhibit) -> tuple[np.ndarray, xr.DataArray]:
    separations = exhibit.curves["separation"].values
    panel.set(xscale="log", xlabel="separation [pixels]", ylabel="flatness of increments")
    panel.set_xticks(separations, map(str, separations))
    panel.minorticks_off()
    return separations, exhibit.curves["flatness"]


_CURVES = {"spectrum": _spectrum, "ratio": _ratio, "density": _density, "flatness": _flatness, "flux": _flux}

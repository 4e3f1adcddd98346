"""The report's pictures. They are drawn without pyplot, so they need no display and share no state."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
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


def title(exhibit: Exhibit) -> str:
    """The task that is pictured, by its viscosity if it has one."""
    viscosity = exhibit.task.parameters.get("viscosity")
    name = exhibit.task.name if viscosity is None else f"ν = {viscosity:.3g}"
    return " · ".join(filter(None, [exhibit.task.split, name, exhibit.channel]))


def split_picture(exhibit: Exhibit) -> bytes:
    """Context, generated and true fields on one colour scale, above their curves."""
    figure = Figure(figsize=(12, 7.6), layout="constrained")
    top, bottom = figure.subfigures(2, 1, height_ratios=(1.55, 1))
    axes = _draw_fields(top, exhibit, columns=8, interpolation="nearest")
    top.colorbar(axes[0, 0].images[0], ax=axes, label=_quantity(exhibit), extend="both", pad=0.01, aspect=30)
    _label_grid(axes[-1, 0], exhibit.fields["reference"])
    names = [name for name in _CURVES if name in exhibit.curves]
    for name, panel in zip(names, bottom.subplots(1, len(names), squeeze=False)[0], strict=True):
        _draw_curve(panel, name, exhibit)
    bottom.legend(
        *bottom.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    return _png(figure, dpi=110)


def overview_picture(exhibits: Sequence[Exhibit]) -> bytes:
    """The first channel of up to four splits, side by side."""
    chosen = [each for each in exhibits if each.channel == exhibits[0].channel][:_OVERVIEW_SPLITS]
    chosen.sort(key=lambda exhibit: exhibit.task.parameters.get("viscosity", 0))
    columns = 3 if len(chosen) > 2 else 6 // len(chosen)
    figure = Figure(figsize=(max(6.4, 3.0 * len(chosen)), 5.7), layout="constrained")
    panels = figure.subfigures(2, len(chosen), squeeze=False, height_ratios=(1.45, 1), wspace=0.02)
    for at, (exhibit, top, bottom) in enumerate(zip(chosen, *panels, strict=True)):
        smooth = "nearest" if exhibit.fields["reference"].isnull().any() else "bicubic"
        axes = _draw_fields(top, exhibit, columns, smooth, labelled=at == 0)
        top.suptitle(_plain(title(exhibit)), fontsize=11, fontweight="bold")
        bar = top.colorbar(axes[0, 0].images[0], ax=axes, location="bottom", shrink=0.7, aspect=30, pad=0.02)
        bar.set_label(_quantity(exhibit), fontsize=8, labelpad=1)
        bar.ax.tick_params(labelsize=7, length=2)
        names = [name for name in ("flux", "spectrum", "density") if name in exhibit.curves]
        names = names[: 2 if len(chosen) == 1 else 1]
        for name, panel in zip(names, bottom.subplots(1, len(names), squeeze=False)[0], strict=True):
            _draw_curve(panel, name, exhibit)
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return _png(figure, dpi=110)


def _png(figure: Figure, dpi: int) -> bytes:
    """The figure in 256 colours, which takes a third of the space."""
    raw, packed = io.BytesIO(), io.BytesIO()
    figure.savefig(raw, format="png", dpi=dpi, facecolor="white", pil_kwargs={"compress_level": 0})
    image = Image.open(raw).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    image.save(packed, "png")
    return packed.getvalue()


def _plain(text: str) -> str:
    """Text from a file, which matplotlib must not read as mathematics."""
    return text.replace("$", r"\$")


def _with_units(label: str, units: object, form: str = "{}") -> str:
    if units in (None, "", "1"):
        return _plain(label)
    bare = form == "{}" or str(units).isalpha()
    return _plain(f"{label} [{form.format(units if bare else f'({units})')}]")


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


def _draw_fields(
    figure: FigureBase, exhibit: Exhibit, columns: int, interpolation: str, labelled: bool = True
) -> np.ndarray:
    axes, scale = figure.subplots(len(_ROWS), columns, squeeze=False), _colour_scale(exhibit)
    for row, (kind, label) in zip(axes, _ROWS.items(), strict=True):
        fields = exhibit.fields[kind]
        for panel in row:
            panel.set(xticks=[], yticks=[], frame_on=False)
        for panel, values in zip(row, fields.values, strict=False):
            panel.imshow(values, origin="lower", interpolation=interpolation, **scale)
        if labelled:
            row[0].set_ylabel(label, color=_LINES["generated"]["color"] if kind == "generated" else "black")
    return axes


def _label_grid(panel: Axes, fields: xr.DataArray) -> None:
    """Mark the first and last coordinate of each axis on one panel."""
    names = {"y": "latitude", "x": "longitude"} if is_geographic(fields) else {"y": "y", "x": "x"}
    for dim, axis in (("y", panel.yaxis), ("x", panel.xaxis)):
        ends = [0, fields.sizes[dim] - 1]
        axis.set_ticks(ends, [f"{value:.4g}" for value in fields[dim].values[ends]], fontsize=7)
        units = fields[dim].attrs.get("units") if dim in fields.coords else "pixels"
        label = _with_units(names[dim], "°" if str(units).startswith("degree") else units)
        axis.set_label_text(f"{axis.get_label_text()}\n{label}".strip())


def _draw_curve(panel: Axes, name: str, exhibit: Exhibit) -> None:
    along, values = _CURVES[name](panel, exhibit)
    for generator, style in _LINES.items():
        panel.plot(along, values.sel(generator=generator), **style)
    panel.spines[["top", "right"]].set_visible(False)
    panel.tick_params(labelsize=8)
    for label in (panel.xaxis.label, panel.yaxis.label):
        label.set_fontsize(9)


def _over_shells(panel: Axes, exhibit: Exhibit, name: str) -> tuple[np.ndarray, xr.DataArray]:
    """A curve's scored shells, along wavelength on the Earth and along wavenumber elsewhere."""
    spectrum = exhibit.curves.get("spectrum")
    last = None if spectrum is None else spectrum.attrs["last_shell"]
    values = exhibit.curves[name].sel(k=slice(1, last))
    panel.set_xscale("log", base=2)
    panel.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    if "wavelength" in values.coords and values["wavelength"].attrs["units"] == "km":
        panel.set_xlabel("wavelength [km]")
        panel.xaxis.set_inverted(True)
        return values["wavelength"].values, values
    panel.set_xlabel("wavenumber [cycles per side]")
    return values["k"].values, values


def _spectrum(panel: Axes, exhibit: Exhibit) -> tuple[np.ndarray, xr.DataArray]:
    panel.set(yscale="log", ylabel=_with_units("power per shell", _units(exhibit), "{}²"))
    along, values = _over_shells(panel, exhibit, "spectrum")
    return along, values.where(values > 0)


def _flux(panel: Axes, exhibit: Exhibit) -> tuple[np.ndarray, xr.DataArray]:
    panel.set_ylabel(_with_units("enstrophy flux", _units(exhibit), "{}³"))
    panel.ticklabel_format(axis="y", scilimits=(-2, 3), useMathText=True)
    panel.yaxis.get_offset_text().set_fontsize(8)
    return _over_shells(panel, exhibit, "flux")


def _density(panel: Axes, exhibit: Exhibit) -> tuple[np.ndarray, xr.DataArray]:
    density = exhibit.curves["density"]
    panel.set(yscale="log", xlabel=_quantity(exhibit))
    panel.set_ylabel(_with_units("probability density", _units(exhibit), "1/{}"))
    return exhibit.curves["value"].values, density.where(
        density > 1e-4 * density.sel(generator="reference").max()
    )


def _flatness(panel: Axes, exhibit: Exhibit) -> tuple[np.ndarray, xr.DataArray]:
    separations = exhibit.curves["separation"].values
    panel.set(xscale="log", xlabel="separation [pixels]", ylabel="flatness of increments")
    panel.set_xticks(separations, map(str, separations))
    panel.minorticks_off()
    return separations, exhibit.curves["flatness"]


_CURVES = {"spectrum": _spectrum, "density": _density, "flatness": _flatness, "flux": _flux}

"""Draw the curves and scores of one channel. matplotlib is imported only to make missing Axes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from fieldgen._errors import unknown
from fieldgen.evaluation.labels import with_units

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LINES: dict[str, dict[str, Any]] = {
    "reference": {"label": "True", "color": "#1b1f24", "linewidth": 2.6},
    "floor": {"label": "Other true fields", "color": "#9aa4af", "linewidth": 1.2},
    "copy": {"label": "Copied context", "color": "#2a9d8f", "linewidth": 1.2, "linestyle": ":"},
    "gaussian": {"label": "Gaussian", "color": "#4a7fd0", "linewidth": 1.2, "linestyle": "--"},
    "generated": {"label": "Generated", "color": "#e8590c", "linewidth": 1.6},
}
# The label of each curve, the power of the fields' units in it, and its scale.
_QUANTITIES = {
    "spectrum": ("power per shell", 2, "log"),
    "spectrum_ratio": ("ln(power / true power)", 0, "linear"),
    "density": ("probability density", -1, "log"),
    "structure_function": ("mean square increment", 2, "log"),
    "flatness": ("flatness of increments", 0, "linear"),
    "flux": ("enstrophy flux", 3, "linear"),
    "energy_flux": ("energy flux", 0, "linear"),
}
_FAINTEST_DENSITY = 1e-4


def curve_names(curves: xr.Dataset) -> list[str]:
    """The curves that can be drawn."""
    return [name for name in _QUANTITIES if name.removesuffix("_ratio") in curves]


def plot_curve(curves: xr.Dataset, conventions: Mapping[Any, Any], name: str, ax: "Axes | None") -> "Axes":
    """One line a generator."""
    if name not in curve_names(curves):
        raise unknown("curve", name, curve_names(curves))
    ax, (label, power, scale) = _axes(ax), _QUANTITIES[name]
    values = curves[name.removesuffix("_ratio")]
    if name == "density":
        along = curves["value"].values
        values = values.where(values > _FAINTEST_DENSITY * values.sel(generator="reference").max())
        ax.set_xlabel(with_units(conventions["quantity"], conventions["units"]))
    elif "k" in values.dims:
        values = values.sel(k=slice(1, curves.get("spectrum", values).attrs.get("last_shell")))
        along = _wavenumber_axis(ax, values, "zonal" in conventions["transform"])
    else:
        along = values["separation"].values
        _logarithmic_axis(ax, "separation [pixels]", along)
    if name == "spectrum_ratio":
        values = xr.apply_ufunc(np.log, values.where(values > 0))
        values = values - values.sel(generator="reference", drop=True)
    ax.set(yscale=scale, ylabel=with_units(label, conventions["units"] if power else None, power))
    if scale == "linear":
        ax.ticklabel_format(axis="y", scilimits=(-2, 3), useMathText=True)
    for generator in (each for each in LINES if each in values["generator"]):
        line = values.sel(generator=generator)
        ax.plot(along, line.where(line > 0) if scale == "log" else line, **LINES[generator])
    ax.legend(frameon=False, fontsize="small")
    return ax


def plot_score(scores: xr.Dataset, intervals: xr.Dataset, name: str, ax: "Axes | None") -> "Axes":
    """One point and bar a generator."""
    if name not in scores:
        raise unknown("score", name, scores)
    ax, generators = _axes(ax), scores["generator"].values
    for row, generator in enumerate(generators):
        colour = LINES[generator]["color"]
        ax.plot(intervals[name].sel(generator=generator), [row, row], color=colour)
        ax.plot(scores[name].sel(generator=generator), row, "o", color=colour)
    ax.set_yticks(range(len(generators)), [LINES[generator]["label"] for generator in generators])
    ax.set(xlabel=name, ylim=(len(generators) - 0.5, -0.5))
    return ax


def _axes(ax: "Axes | None") -> "Axes":
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _wavenumber_axis(ax: "Axes", values: xr.DataArray, zonal: bool) -> np.ndarray:
    """Wavelength on a region of the Earth, and wavenumber elsewhere."""
    along, label = values["k"].values, "zonal wavenumber" if zonal else "wavenumber [cycles per side]"
    if not zonal and "wavelength" in values.coords and values["wavelength"].attrs["units"] == "km":
        along, label = values["wavelength"].values, "wavelength [km]"
        ax.xaxis.set_inverted(True)
    marks = along[np.unique(np.geomspace(1, len(along), 5).round().astype(int)) - 1] if len(along) else along
    _logarithmic_axis(ax, label, marks)
    return along


def _logarithmic_axis(ax: "Axes", label: str, marks: np.ndarray) -> None:
    ax.set(xscale="log", xlabel=label)
    ax.set_xticks(marks, [f"{mark:.4g}" if mark < 10 else f"{mark:.0f}" for mark in marks])
    ax.minorticks_off()

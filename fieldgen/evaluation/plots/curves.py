"""Draw the curves and scores of one channel. matplotlib is imported only to make missing Axes."""

from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from fieldgen.core.errors import unknown
from fieldgen.evaluation.labels import MINUS, plain, title, with_units

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINES: dict[str, dict[str, Any]] = {
    "reference": {"color": "#1b1f24", "linewidth": 2.6},
    "floor": {"color": "#9aa4af", "linewidth": 1.2},
    "copy": {"color": "#2a9d8f", "linewidth": 1.2, "linestyle": ":"},
    "gaussian": {"color": "#4a7fd0", "linewidth": 1.0, "linestyle": "--"},
    "copula": {"color": "#8e6bbf", "linewidth": 1.0, "linestyle": "-."},
    "iaaft": {"color": "#a08a2c", "linewidth": 1.0, "linestyle": (0, (5, 1, 1, 1, 1, 1))},
    "lim": {"color": "#7a4b2a", "linewidth": 1.2, "linestyle": "--"},
}
_GENERATOR_COLOURS = ("#e8590c", "#c2255c", "#0b7285", "#2f9e44", "#f0b400", "#5f3dc4")
# The label of each curve, the power of the fields' units in it, and its scale.
_QUANTITIES = {
    "spectrum": ("power per shell", 2, "log"),
    "spectrum_ratio": ("ln(power / true power)", 0, "linear"),
    "density": ("probability density", -1, "log"),
    "quantiles": ("quantile", 1, "linear"),
    "qq": ("quantile", 1, "linear"),
    "exceedance": ("probability of exceeding", 0, "log"),
    "correlation": ("correlation between places", 0, "linear"),
    "structure_function": ("mean square increment", 2, "log"),
    "flatness": ("flatness of increments", 0, "linear"),
    "flux": ("enstrophy flux", 3, "linear"),
    "energy_flux": ("energy flux", 0, "linear"),
    "autocorrelation": ("autocorrelation of cells", 0, "linear"),
    "area_autocorrelation": ("autocorrelation of the area mean", 0, "linear"),
}
_DRAWN_FROM = {"spectrum_ratio": "spectrum", "qq": "quantiles", "exceedance": "quantiles"}
_FAINTEST_DENSITY = 1e-4


def curve_names(curves: xr.Dataset) -> list[str]:
    """The curves that can be drawn."""
    held = [name for name, curve in curves.items() if curve.notnull().any()]
    return [name for name in _QUANTITIES if _DRAWN_FROM.get(name, name) in held]


def line_styles(generators: Iterable[str]) -> dict[str, dict[str, Any]]:
    """How each is drawn, in the order of drawing: the user's own generators come last, and so on top."""
    names = list(map(str, generators))
    own = zip((name for name in names if name not in _LINES), cycle(_GENERATOR_COLOURS))
    styles = {name: style for name, style in _LINES.items() if name in names}
    styles |= {name: {"color": colour, "linewidth": 1.6} for name, colour in own}
    return {name: {"label": plain(title(name)), **style} for name, style in styles.items()}


def rescaled(curves: xr.Dataset, factor: float) -> xr.Dataset:
    """The curves of fields that are `factor` times as large."""
    powers = {name: power for name, (_, power, _) in _QUANTITIES.items()} | {"value": 1}
    scaled = {
        name: curve.copy(data=curve.values * factor ** powers.get(str(name), 0))
        for name, curve in curves.items()
    }
    return curves.assign(scaled)


def plot_curve(curves: xr.Dataset, conventions: Mapping[Any, Any], name: str, ax: "Axes | None") -> "Axes":
    """One line a generator."""
    if name not in curve_names(curves):
        raise unknown("curve", name, curve_names(curves))
    ax, (label, power, scale) = _axes(ax), _QUANTITIES[name]
    values = curves[_DRAWN_FROM.get(name, name)]
    truth, quantity = (
        values.sel(generator="reference"),
        with_units(conventions["quantity"], conventions["units"]),
    )
    if name == "density":
        along, values = curves["value"].values, values.where(values > _FAINTEST_DENSITY * truth.max())
        ax.set_xlabel(quantity)
    elif name == "qq":
        along = truth.values
        ax.set_xlabel(with_units("true quantile", conventions["units"]))
    elif "probability" in values.dims:
        along = values["probability"].values
        ax.set_xlabel(quantity if name == "exceedance" else "probability")
    elif "k" in values.dims:
        values = values.sel(k=slice(1, curves.get("spectrum", values).attrs.get("last_shell")))
        along = _wavenumber_axis(ax, values, "zonal" in conventions["transform"])
    elif "lag" in values.dims:
        along, values = values["lag"].values, values.dropna("generator", how="all")
        ax.set_xlabel("lag [steps]")
    else:
        along = values[values.dims[-1]].values
        _logarithmic_axis(ax, f"{values.dims[-1]} [pixels]", along[along & (along - 1) == 0])
    if name == "spectrum_ratio":
        values = xr.apply_ufunc(np.log, values.where(values > 0))
        values = values - values.sel(generator="reference", drop=True)
    ax.set(yscale=scale, ylabel=with_units(label, conventions["units"] if power else None, power))
    if scale == "linear":
        ax.ticklabel_format(axis="y", scilimits=(-2, 4), useMathText=True)
    for generator, style in line_styles(values["generator"].values).items():
        line = values.sel(generator=generator)
        if name == "exceedance":
            ax.plot(line, 1 - along, **style)
        else:
            ax.plot(along, line.where(line > 0) if scale == "log" else line, **style)
    ax.legend(frameon=False, fontsize="small")
    return ax


def plot_score(scores: xr.Dataset, intervals: xr.Dataset, name: str, ax: "Axes | None") -> "Axes":
    """One point and bar a generator."""
    if name not in scores:
        raise unknown("score", name, scores)
    ax, generators = _axes(ax), [each for each in scores["generator"].values if MINUS not in each]
    styles = line_styles(generators)
    for row, generator in enumerate(generators):
        colour = styles[generator]["color"]
        ax.plot(intervals[name].sel(generator=generator), [row, row], color=colour)
        ax.plot(scores[name].sel(generator=generator), row, "o", color=colour)
    ax.set_yticks(range(len(generators)), [styles[generator]["label"] for generator in generators])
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

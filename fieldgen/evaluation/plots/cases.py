"""Draw reconstructions beside what was observed and what is true."""

from numbers import Real
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from fieldgen.evaluation.labels import plain, with_units
from fieldgen.evaluation.plots.maps import colour_scale, label_bar

CAPTION = (
    "The mean is the best guess, and is smooth where little is known. A member has the texture of a true "
    "field, but its details are a guess. The spread is the members' standard deviation. Grey is unknown."
)
RANKS_CAPTION = (
    "How often the truth has each rank among the members. A reliable ensemble follows the dashed line. High "
    "ends mean too little spread, a hump too much, and a slope a bias."
)
_INCHES_A_MAP = 1.7


def cases_figure(maps: xr.Dataset) -> Figure:
    """One channel's maps, as (case, y, x): observed, mean, member, spread, and last what is true."""
    rows, names = maps.sizes["case"], [str(name) for name in maps.data_vars]
    height = _INCHES_A_MAP * np.clip(maps.sizes["y"] / maps.sizes["x"], 0.3, 2)
    figure = Figure((_INCHES_A_MAP * len(names) + 0.4, height * rows + 0.9), layout="constrained")
    panels = figure.subplots(rows, len(names), squeeze=False)
    values = maps[["member", names[-1]]].to_dataarray().values
    is_rain = np.nanmin(values) == 0 and np.nanmean(maps["member"] == 0) > 0.01
    scale = colour_scale(values, bool(is_rain))
    widest = float(np.nanpercentile(maps["spread"], 99.7)) or 1.0
    spread: dict[str, Any] = {"cmap": "magma", "norm": Normalize(0, widest)}
    scales = dict.fromkeys(names, scale) | {"spread": spread}
    images = {}
    for row, (_, case) in zip(panels, maps.groupby("case"), strict=True):
        for panel, name in zip(row, names, strict=True):
            colours = colormaps[scales[name]["cmap"]].with_extremes(bad="#8a9099")
            images[name] = panel.imshow(case[name][0], colours, scales[name]["norm"], origin="lower")
            panel.set(xticks=[], yticks=[])
            panel.set_title(name.capitalize() if panel in panels[0] else "", fontsize=10)
        label = case["time" if "time" in case.coords else "case"].to_index()[0]
        row[0].set_ylabel(f"Case {label:.10g}" if isinstance(label, Real) else str(label)[:16], fontsize=8)
    units, place = maps["units"].item(), names.index("spread")
    bars = {
        "mean": (plain(maps["channel"].item()), panels[:, :place]),
        "spread": ("spread", panels[:, place]),
        names[-1]: (plain(maps["channel"].item()), panels[:, -1]),
    }
    for name, (label, under) in bars.items():
        bar = figure.colorbar(
            images[name], ax=under, location="bottom", aspect=12 * under.size / rows, pad=0.02
        )
        label_bar(bar, with_units(label, units))
    return figure


def ranks_figure(ranks: xr.Dataset) -> Figure:
    """A panel for each channel, with the shares (channel, rank) of each ensemble."""
    count, edges = ranks.sizes["channel"], np.arange(ranks.sizes["rank"] + 1) + 0.5
    figure = Figure((max(8, 2.2 * count), 2.6), layout="constrained")
    panels = figure.subplots(1, count, squeeze=False, sharey=True)[0]
    for panel, channel in zip(panels, ranks["channel"].values, strict=True):
        for name, shares in ranks.sel(channel=channel).items():
            panel.stairs(shares, edges, label=str(name), linewidth=1.5)
        panel.axhline(1 / ranks.sizes["rank"], color="black", linestyle="--", linewidth=0.8)
        panel.set(title=plain(str(channel)), xlabel="Rank of the truth")
        panel.locator_params("x", integer=True)
    panels[0].set_ylabel("Share")
    panels[0].legend(frameon=False)
    return figure

"""Draw a few fields of each task or variable, one row each."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from fieldgen.core.errors import unknown
from fieldgen.core.outputs import new_output

_MOST_ROWS, _MOST_COLUMNS = 12, 5


def _spread(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def save_preview(rows: Mapping[str, xr.DataArray], path: Path, overwrite: bool) -> None:
    """Save a picture of evenly spaced fields (their first channel), with one colour scale a row."""
    kind, kinds = path.suffix.lstrip(".").lower(), FigureCanvasBase.get_supported_filetypes()
    if kind not in kinds:
        raise unknown("picture suffix", kind, kinds)
    labels = [list(rows)[index] for index in _spread(len(rows), _MOST_ROWS)]
    columns = min(_MOST_COLUMNS, max(rows[label].sizes["sample"] for label in labels))
    figure = Figure(figsize=(1.8 * columns + 1.4, 1.8 * len(labels)), layout="constrained")
    for label, axes in zip(labels, figure.subplots(len(labels), columns, squeeze=False), strict=True):
        fields = rows[label].isel(channel=0, missing_dims="ignore")
        values = fields[_spread(len(fields), columns)].values
        finite = values[np.isfinite(values)]
        low, high = np.percentile(finite, [0.5, 99.5]) if finite.size else (0, 1)
        signed = min(-low, high) > 0.25 * max(-low, high)
        low, high = (min(low, -high), max(-low, high)) if signed else (low, high)
        for panel, field in zip(axes, values, strict=False):
            image = panel.imshow(
                field, "RdBu_r" if signed else "viridis", vmin=low, vmax=high, origin="lower"
            )
        for panel in axes:
            panel.set(xticks=[], yticks=[], facecolor="0.85")
        axes[0].set_ylabel(label, fontsize="small", parse_math=False)
        units = fields["units"].item() if "units" in fields.coords else fields.attrs.get("units", "")
        figure.colorbar(image, ax=axes, shrink=0.9).set_label(units, parse_math=False)
    with new_output(path, overwrite) as partial:
        figure.savefig(partial, format=kind, dpi=100)

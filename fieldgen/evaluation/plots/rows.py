"""Draw any fields, with a row and a colour scale for each set."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from fieldgen.core.errors import unknown
from fieldgen.core.outputs import Output
from fieldgen.evaluation.plots.comparisons import shrunk
from fieldgen.evaluation.plots.maps import MASKED, colour_scale

_MOST_ROWS, _MOST_COLUMNS = 12, 5
_INCHES_A_FIELD = 1.0


def save_preview(rows: Mapping[str, xr.DataArray], output: Output) -> None:
    """Save a picture of evenly spaced fields of each set, in their first channel."""
    kind, kinds = output.path.suffix.lstrip(".").lower(), FigureCanvasBase.get_supported_filetypes()
    if kind not in kinds:
        raise unknown("picture suffix", kind, kinds)
    labels = [list(rows)[index] for index in _spaced(len(rows), _MOST_ROWS)]
    columns = min(_MOST_COLUMNS, max(rows[label].sizes["sample"] for label in labels))
    figure = Figure(figsize=(1.8 * columns + 1.4, 1.8 * len(labels)), layout="constrained")
    for label, panels in zip(labels, figure.subplots(len(labels), columns, squeeze=False), strict=True):
        fields = rows[label].isel(channel=0, missing_dims="ignore")
        values = fields[_spaced(len(fields), columns)].values
        finite = values[np.isfinite(values)]
        scale = colour_scale(finite.astype(float) if finite.size else np.arange(2), rain=False)
        for panel, field in zip(panels, values, strict=False):
            image = panel.imshow(field, origin="lower", **scale)
        for panel in panels:
            panel.set(xticks=[], yticks=[], facecolor=MASKED)
        panels[0].set_ylabel(label, fontsize="small", parse_math=False)
        units = fields["units"].item() if "units" in fields.coords else fields.attrs.get("units", "")
        figure.colorbar(image, ax=panels, shrink=0.9).set_label(units, parse_math=False)
    with output.writing() as partial:
        figure.savefig(partial, format=kind, dpi=100)


def _spaced(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def draw_rows(rows: Mapping[str, Mapping[str, np.ndarray]], out: Path) -> None:
    """Write a PNG with groups of fields in each row. A row's first group sets its colours."""
    counts = [len(fields) for fields in next(iter(rows.values())).values()]
    size = (sum(counts) * _INCHES_A_FIELD + 0.6, len(rows) * _INCHES_A_FIELD + 0.3)
    figure = Figure(size, layout="constrained")
    panels = figure.subplots(len(rows), len(counts), squeeze=False, width_ratios=counts)
    for row, (name, groups) in zip(panels, rows.items(), strict=True):
        low, high = np.quantile(next(iter(groups.values())), [0.002, 0.998])
        for panel, (title, fields) in zip(row, groups.items(), strict=True):
            gapped = np.pad(fields, ((0, 0), (0, 0), (0, 1)), constant_values=np.nan)
            panel.imshow(np.hstack(list(gapped))[:, :-1], "RdBu_r", vmin=low, vmax=high, origin="lower")
            panel.set(xticks=[], yticks=[], frame_on=False)
            panel.set_title(title if panel in panels[0] else "", fontsize=9)
        row[0].set_ylabel(name.replace("–", "–\n"), fontsize=8)
    figure.savefig(picture := io.BytesIO(), format="png", dpi=130)
    out.write_bytes(shrunk(picture.getvalue()))

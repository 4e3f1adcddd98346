"""The demo's first picture: the shipped model on kinds of field that it was never trained on."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.figure import Figure

from fieldgen.core.outputs import new_output
from fieldgen.datasets import build_simulated, open_family
from fieldgen.sampling import load

_KINDS: dict[str, tuple[str, dict[str, list[float]]]] = {
    "Kuramoto–Sivashinsky": ("kuramoto_sivashinsky", {"damping": [0.03]}),
    "Cahn–Hilliard": ("cahn_hilliard", {"mean": [0]}),
    "Swift–Hohenberg": ("swift_hohenberg", {"growth": [0.35], "quadratic": [0]}),
}
_CONTEXT, _SHOWN = 8, 4
_INCHES_A_FIELD = 1.0


def showcase(out: Path, overwrite: bool = False) -> None:
    """Simulate a few fields of each kind, and draw them beside the first new ones that the model makes."""
    generator, rows = load(), {}
    with new_output(out, overwrite) as partial, TemporaryDirectory() as folder:
        for name, (equation, values) in _KINDS.items():
            spec = {"splits": {"test": {**values, "pool": _CONTEXT, "reference": 0}}}
            family = build_simulated(equation, Path(folder, equation), spec=spec, progress=False)
            context = open_family(family).split("test")[0].context(_CONTEXT)
            rows[name] = {
                f"{_SHOWN} of the {_CONTEXT} given fields": context.values[:_SHOWN],
                "New fields, with no training": generator.sample(context, _SHOWN).values,
            }
        draw_rows(rows, partial)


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
    figure.savefig(out, format="png", dpi=130)

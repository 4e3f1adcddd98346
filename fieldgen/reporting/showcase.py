"""The demo's first picture: the shipped model on kinds of field that it was never trained on."""

from pathlib import Path
from tempfile import TemporaryDirectory

from fieldgen.core.outputs import Output
from fieldgen.datasets import build_simulated, open_family
from fieldgen.evaluation.plots.rows import draw_rows
from fieldgen.sampling import load

_KINDS: dict[str, tuple[str, dict[str, list[float]]]] = {
    "Kuramoto–Sivashinsky": ("kuramoto_sivashinsky", {"damping": [0.03]}),
    "Cahn–Hilliard": ("cahn_hilliard", {"mean": [0]}),
    "Swift–Hohenberg": ("swift_hohenberg", {"growth": [0.35], "quadratic": [0]}),
}
_CONTEXT, _SHOWN = 8, 4


def showcase(out: Path, overwrite: bool = False) -> None:
    """Simulate a few fields of each kind, and draw them beside the first new ones that the model makes."""
    generator, rows = load(), {}
    with Output(out, overwrite=overwrite).writing() as partial, TemporaryDirectory() as folder:
        for name, (equation, values) in _KINDS.items():
            spec = {"splits": {"test": {**values, "pool": _CONTEXT, "reference": 0}}}
            family = build_simulated(equation, Path(folder, equation), spec=spec, progress=False)
            context = open_family(family).split("test")[0].context(_CONTEXT)
            rows[name] = {
                f"{_SHOWN} of the {_CONTEXT} given fields": context.values[:_SHOWN],
                "New fields, with no training": generator.sample(context, _SHOWN).values,
            }
        draw_rows(rows, partial)

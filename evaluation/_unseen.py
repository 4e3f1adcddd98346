"""The contexts on which the shipped model is tested. The quick presets fix their parameters."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr

from fieldgen.datasets import build_navier_stokes, build_simulated, open_family

PATTERNS = {
    "Kuramoto–Sivashinsky": ("kuramoto_sivashinsky", {"damping": [0.03, 0.105]}),
    "Cahn–Hilliard": ("cahn_hilliard", {"mean": [0, 0.25]}),
    "Swift–Hohenberg": ("swift_hohenberg", {"growth": [0.35, 0.3], "quadratic": [0, 0.9]}),
}
KINDS = ("Turbulence", *PATTERNS)
VISCOSITIES = [2.5e-3, 6.8e-3]
CONTEXTS, POOL, REFERENCE = 5, 128, 128


@dataclass(frozen=True)
class Case:
    """`others` are true fields that are in neither the context nor the reference."""

    name: str
    seed: int
    context: np.ndarray
    others: np.ndarray
    reference: np.ndarray


def cases(work: Path, kind: str, size: int = 8, side: int = 32) -> list[Case]:
    """Contexts of `size` fields that share no field, from the kind's two test tasks in turn."""
    tasks, found = _family(work, kind, side).split("test"), []
    for number in range(CONTEXTS):
        task, start = tasks[number % 2], number // 2 * 32
        pool, reference = task.load(task.pool).values, task.load(task.reference).values
        name, seed = f"{kind}-{side}-{size}-{number}", KINDS.index(kind) * CONTEXTS + number
        found.append(Case(name, seed, pool[start : start + size], pool[96:], reference))
    return found


def foreign_flow(data: Path) -> Case:
    """Another solver's turbulence at 256². Its twenty fields make one context and its reference."""
    fields = xr.load_dataarray(data / "records" / "py2d_turbulence_256.nc").values
    return Case("py2d-256", 0, fields[:8], fields[:0], fields[8:])


def _family(work: Path, kind: str, side: int):
    equation, values = PATTERNS.get(kind, ("navier_stokes", {"viscosities": VISCOSITIES}))
    path = work / f"{equation}-{side}.zarr"
    spec = {"resolution": side, "splits": {"test": {**values, "pool": POOL, "reference": REFERENCE}}}
    if path.exists():
        return open_family(path)
    if kind in PATTERNS:
        return open_family(build_simulated(equation, path, spec=spec, workers=1, progress=False))
    return open_family(build_navier_stokes(path, spec=spec, workers=1, progress=False))

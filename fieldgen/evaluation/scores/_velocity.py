"""Velocity as a pair of channels: its vorticity, and how much of its gradient is divergence.

    divergent share = √(⟨δ²⟩ / (⟨δ²⟩ + ⟨ω²⟩)),    δ = ∂u/∂x + ∂v/∂y,    ω = ∂v/∂x − ∂u/∂y

Derivatives are spectral on a periodic grid without gaps. Otherwise they are centred differences, on the
sphere if the grid has latitudes.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from scipy import fft

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs import Fields, Inputs, read_inputs
from fieldgen.evaluation.inputs._conversion import as_array
from fieldgen.evaluation.sets._fields import FieldSet
from fieldgen.evaluation.sets._grid import Grid
from fieldgen.evaluation.sets._masks import share_mask

Flow = Fields | tuple[Fields, Fields]

# The name of an eastward component, and that of the northward one beside it.
_PARTNERS = {
    r"(\d*)u(\d*|a|as|o|wnd|grd|_wind)": r"\1v\2",
    r"(u|v|vel|velocity)(_?)x": r"\1\2y",
    r"(.*)eastward(.*)": r"\1northward\2",
    r"(.*)u_component(.*)": r"\1v_component\2",
}


def divergence_error(generated: Flow, reference: Flow, *, periodic: bool | None = None) -> float:
    """The error in the divergent share of a flow: 0 without divergence, and about 0.7 for unrelated u and v.

    Each flow is a tuple (u, v), an array with those two channels, or has channels named so.
    """
    return divergence_distance(*read_velocity(periodic, generated=generated, reference=reference))


def velocity_channels(names: Sequence[str]) -> tuple[int, int] | None:
    """Where u and v are among the channels, if their names tell."""
    lowered = [name.lower() for name in names]
    for at, name in enumerate(lowered):
        for pattern, partner in _PARTNERS.items():
            if (found := re.fullmatch(pattern, name)) and found.expand(partner) in lowered:
                return at, lowered.index(found.expand(partner))
    return None


def require_velocity(inputs: Inputs) -> tuple[int, int]:
    """Where u and v are among channels that are said to hold them."""
    names = inputs.channel_names
    if found := velocity_channels(names) or (len(names) == 2 and (0, 1)):
        return found
    raise FieldgenError(
        f"Velocity needs two channels, or channels named as u and v are, but there are {len(names)}: "
        f"{', '.join(names[:8])}. Give a tuple (u, v)."
    )


def is_pair(flow: Any) -> bool:
    """Whether a flow is given as a tuple (u, v) of sets of fields."""
    return isinstance(flow, tuple) and len(flow) == 2 and as_array(flow[0]).ndim > 2


def read_velocity(periodic: bool | None, **flows: Any) -> tuple[FieldSet, ...]:
    """Sets of (sample, 2, y, x) under one mask."""
    inputs = read_inputs(periodic, **{role: as_channels(flow) for role, flow in flows.items()})
    chosen = require_velocity(inputs)
    return share_mask(*(components(fields, chosen) for fields in inputs.joint().values()))


def as_channels(flow: Any) -> Any:
    """A tuple (u, v) as one array with those channels. Anything else is left as it is."""
    if not is_pair(flow):
        return flow
    u, v = map(as_array, flow)
    if u.shape != v.shape:
        raise FieldgenError(f"u has shape {u.shape}, and v {v.shape}. Give both on one grid.")
    if isinstance(u, xr.DataArray):
        return xr.Dataset({"u": u, "v": v})
    return xr.DataArray(np.stack([u, v], axis=1), {"channel": ["u", "v"]}, ("sample", "channel", "y", "x"))


def components(joint: FieldSet, channels: tuple[int, int]) -> FieldSet:
    """Of a set of all channels, u and v."""
    return joint.then(lambda block: block[:, channels])


def vorticity_of(velocity: FieldSet) -> FieldSet:
    """The vorticity of a set of (u, v) on a periodic grid."""
    return velocity.then(lambda block: _spectral(block.astype(float), velocity.grid)[1])


def divergence_distance(generated: FieldSet, reference: FieldSet) -> float:
    """The divergence error of two sets of (u, v)."""
    if not all(reference.grid.even) or min(reference.grid.shape) < 3:
        raise FieldgenError("Divergence needs an evenly spaced grid of 3 × 3 or more. Interpolate to one.")
    gaps = ("gaps", reference.whole)
    complete = generated.keep(
        gaps, lambda: all((s.summary.present == len(s)).all() for s in (generated, reference))
    )
    shares = []
    for fields in (generated, reference):
        divergence, vorticity = fields.mean(_mean_squares, reference.grid.periodic and complete)
        if not divergence + vorticity > 0:
            raise FieldgenError(f"The {fields.role} flow is uniform, or too masked to have a gradient.")
        shares.append(np.sqrt(divergence / (divergence + vorticity)))
    return float(abs(shares[0] - shares[1]))


def _mean_squares(batch: np.ndarray, grid: Grid, spectral: bool) -> np.ndarray:
    both = np.stack((_spectral if spectral else _centred)(batch, grid), axis=1)
    return np.nansum(both**2 * (1 if spectral else grid.areas[1:-1]), axis=(2, 3))


def _spectral(batch: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    k_y, k_x = (grid.fundamental * k for k in grid.wavenumbers)
    below_nyquist = (np.abs(fft.fftfreq(grid.shape[0]))[:, None] < 0.5) & (fft.rfftfreq(grid.shape[1]) < 0.5)
    u, v = (1j * below_nyquist * fft.rfft2(batch)).swapaxes(0, 1)
    return fft.irfft2(k_x * u + k_y * v, grid.shape), fft.irfft2(k_x * v - k_y * u, grid.shape)


def _centred(batch: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """At the inner pixels. `width` is that of each row's pixels, over the width at the mean latitude."""
    (dy, dx), width = grid.spacing, np.ones((grid.shape[0], 1))
    if grid.latitudes is not None:
        latitudes = np.deg2rad(grid.latitudes)
        width = np.cos(latitudes)[:, None] / np.cos(latitudes.mean())
    along_x = (batch[..., 1:-1, 2:] - batch[..., 1:-1, :-2]) / (2 * dx * width[1:-1])
    weighted = batch[..., 1:-1] * width
    along_y = (weighted[..., 2:, :] - weighted[..., :-2, :]) / (2 * dy * width[1:-1])
    return along_x[:, 0] + along_y[:, 1], along_x[:, 1] - along_y[:, 0]

"""Velocity as a pair of channels: its vorticity, and how much of its gradient is divergence.

Derivatives are spectral on a periodic grid without gaps. Otherwise they are centred differences, on the
sphere if the grid has latitudes.
"""

import re
from collections.abc import Hashable, Sequence
from typing import Unpack

import numpy as np

from fieldgen.core.arrays import (
    Array,
    fft_for,
    is_tensor,
    like,
)
from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs import Dims, Fields, Inputs, Score, read_pair
from fieldgen.evaluation.sets.fields import FieldSet
from fieldgen.evaluation.sets.grid import Grid
from fieldgen.evaluation.sets.masks import share_mask

Flow = Fields | tuple[Fields, Fields]

# The name of an eastward component, and that of the northward one beside it.
_PARTNERS = {
    r"(\d*)u(\d*|a|as|o|wnd|grd|_wind)": r"\1v\2",
    r"(u|v|vel|velocity)(_?)x": r"\1\2y",
    r"(.*)eastward(.*)": r"\1northward\2",
    r"(.*)u_component(.*)": r"\1v_component\2",
}


def divergence_error(
    generated: Flow, reference: Flow, *, periodic: bool | None = None, **dims: Unpack[Dims]
) -> Score:
    """The error |D_generated − D_reference| in the divergent share of a flow.

        D = √(⟨δ²⟩ / (⟨δ²⟩ + ⟨ω²⟩)),    δ = ∂u/∂x + ∂v/∂y,    ω = ∂v/∂x − ∂u/∂y

    D is 0 without divergence, and about 0.7 for unrelated u and v. Each flow is a tuple (u, v), an array
    with those two channels, or has channels named so.

    Examples
    --------
    >>> wave = np.sin(2 * np.pi * np.indices((1, 8, 16))[2] / 16)
    >>> round(divergence_error((wave, 0 * wave), (0 * wave, wave), periodic=True), 3)
    1.0
    """
    inputs = read_pair(generated, reference, periodic=periodic, dims=dims)
    together = variable_axes(inputs)
    channels = require_velocity(inputs.names(together))
    return inputs.score(
        lambda *sets: divergence_distance(*share_mask(*(components(s, channels) for s in sets))), together
    )


def variable_axes(inputs: Inputs) -> list[Hashable]:
    """The axes that could hold u and v. Levels beside them are kept apart."""
    named = [dim for dim in inputs.channels if velocity_channels(inputs.names([dim]))]
    return named[:1] or list(inputs.linked)


def velocity_channels(names: Sequence[str]) -> tuple[int, int] | None:
    """Where u and v are among the channels, if their names tell."""
    lowered = [name.lower() for name in names]
    for at, name in enumerate(lowered):
        for pattern, partner in _PARTNERS.items():
            if (found := re.fullmatch(pattern, name)) and found.expand(partner) in lowered:
                return at, lowered.index(found.expand(partner))
    return None


def require_velocity(names: Sequence[str]) -> tuple[int, int]:
    """Where u and v are among channels that are said to hold them."""
    if found := velocity_channels(names) or (len(names) == 2 and (0, 1)):
        return found
    raise FieldgenError(
        f"Velocity needs two channels, or channels named as u and v are, but there are {len(names)}: "
        f"{', '.join(names[:8])}. Give a tuple (u, v)."
    )


def components(joint: FieldSet, channels: tuple[int, int]) -> FieldSet:
    """Of a set of all channels, u and v."""
    return joint.then(lambda block: block[:, list(channels)])


def vorticity_of(velocity: FieldSet) -> FieldSet:
    """The vorticity of a set of (u, v) on a periodic grid."""
    return velocity.then(
        lambda block: _spectral(block if is_tensor(block) else block.astype(float), velocity.grid)[1]
    )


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


def _spectral(batch: Array, grid: Grid) -> tuple[Array, Array]:
    """The divergence and the vorticity."""
    below_nyquist = (abs(np.fft.fftfreq(grid.shape[0]))[:, None] < 0.5) & (
        np.fft.rfftfreq(grid.shape[1]) < 0.5
    )
    d_y, d_x = (like(1j * below_nyquist * grid.fundamental * k, batch) for k in grid.wavenumbers)
    fft = fft_for(batch)
    u, v = fft.rfft2(batch).swapaxes(0, 1)
    return fft.irfft2(d_x * u + d_y * v, grid.shape), fft.irfft2(d_x * v - d_y * u, grid.shape)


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

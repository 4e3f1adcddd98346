"""Non-Gaussian statistics of single fields, from steerable wavelets an octave apart.

At each scale a ring of wavenumbers is filtered three ways, by e^{imθ} with m = 0, 1 and 2. That gives the
band itself, b, its slope, g, and its saddle, h, each scaled to a mean square of 1 in every field. Products
are of degree two in amplitude, as in phase harmonics (Mallat, Zhang and Rochette 2020), so every statistic
lies between −1 and 1 and no single storm can dominate a set.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.fft import fftfreq, next_fast_len
from scipy.ndimage import binary_erosion

from fieldgen.core.arrays import (
    Array,
    fft_for,
    like,
    namespace,
    on_host,
    root,
)
from fieldgen.evaluation.sets.grid import Grid
from fieldgen.evaluation.sets.masks import fill_gaps

FINEST_WAVELENGTH = 4
_MOST_SCALES = 6
_TINY = 1e-12
_DIRECTIONS = {"x": 1, "the diagonal": (1 + 1j) / 2**0.5, "y": 1j, "the antidiagonal": (-1 + 1j) / 2**0.5}


class Label(NamedTuple):
    """What a statistic measures, and the scales that it rests on, counted from the finest."""

    group: str
    name: str
    fine: int
    coarse: int


class _Scale(NamedTuple):
    """One scale of a batch. Each array is (sample, pixel)."""

    band: Array
    slope: Array
    saddle: Array
    envelope: Array  # the local amplitude, less its mean
    axis: Array  # g² / |g|, less its mean: the direction of the slope, whichever way it falls


def scale_count(shape: tuple[int, ...]) -> int:
    """How many of the wavelengths 4, 8, 16, ... fit twice into the shorter side."""
    return min((min(shape) // (2 * FINEST_WAVELENGTH)).bit_length(), _MOST_SCALES)


def wavelet_statistics(batch: Array, grid: Grid, faint: float, single: bool) -> dict[Label, Array]:
    """Each field's statistics, and under the group "power" the variance of each of its bands.

    Gaps are filled for the transform and then left out. A field whose standard deviation is at most `faint`
    is blank, and its statistics are 0. Those of a field with no values are NaN. With `single`, fields are
    analysed in single precision once they are scaled.
    """
    xp, average = namespace(batch), _Average(batch)
    fields = fill_gaps(batch)
    fields = fields - average(fields.reshape(len(batch), -1))[:, None, None]
    variance = average(fields.reshape(len(batch), -1) ** 2)
    fields = fields / xp.sqrt(xp.where(variance > faint**2, variance, xp.inf))[:, None, None]
    fields = xp.astype(fields, xp.float32) if single else fields

    found, scales = {}, []
    for at, (band, slope, saddle) in enumerate(_transform(fields, grid)):
        found[Label("power", "band", at, at)] = average(band**2) * variance
        band, slope, saddle = map(average.normalised, (band, slope, saddle))
        amplitude = root((band**2 + abs(slope) ** 2) / 2)
        axis = slope**2 / (abs(slope) + _TINY)
        scales.append(_Scale(band, slope, saddle, average.centred(amplitude), average.centred(axis)))
        found[Label("sparsity", "amplitude", at, at)] = average(amplitude)
    found |= _within_scales(scales, average)
    found |= _between_scales(scales, fields.reshape(len(batch), -1), average)
    return {label: xp.where(average.empty, xp.nan, values) for label, values in found.items()}


class _Average:
    """Means over each field's valid pixels, less the rim of each gap, where the filling shows."""

    def __init__(self, batch: Array) -> None:
        valid = ~on_host(namespace(batch).isnan(batch))
        self.empty, self.weights = like(~valid.any(axis=(1, 2)), batch), None
        if not valid.all():
            inner = binary_erosion(valid, np.ones((1, 3, 3), bool), border_value=1)
            enough = 2 * inner.sum(axis=(1, 2), keepdims=True) >= valid.sum(axis=(1, 2), keepdims=True)
            counted = np.where(enough, inner, valid).reshape(len(valid), -1)
            weights = counted / np.maximum(counted.sum(axis=1, keepdims=True), 1)
            self.weights = like(weights.astype(np.float32), batch)

    def __call__(self, values: Array) -> Array:
        if self.weights is None:
            return values.mean(axis=1)
        weights = like(self.weights, values)
        return (values * weights).sum(axis=1) / weights.sum(axis=1, dtype=values.real.dtype).clip(min=_TINY)

    def centred(self, values: Array) -> Array:
        return values - self(values)[:, None]

    def normalised(self, values: Array) -> Array:
        return values * (self(abs(values) ** 2)[:, None] + _TINY) ** -0.5


def _within_scales(scales: list[_Scale], average: _Average) -> Iterator[tuple[Label, Array]]:
    for at, scale in enumerate(scales):
        for name, values in (("band", scale.band), ("slope", scale.slope), ("saddle", scale.saddle)):
            yield Label("sparsity", name, at, at), average(abs(values))
        yield Label("skewness", "band", at, at), average(scale.band * abs(scale.band))
        for name, direction in _DIRECTIONS.items():
            along = average.normalised((scale.slope * direction.conjugate()).real)
            yield Label("direction", f"sparsity along {name}", at, at), average(abs(along))
            yield Label("direction", f"skewness along {name}", at, at), average(along * abs(along))


def _between_scales(scales: list[_Scale], fields: Array, average: _Average) -> Iterator[tuple[Label, Array]]:
    for at, fine in enumerate(scales):
        yield Label("skewness", "envelope with value", at, at), average(fine.envelope * fields)
        yield Label("clustering", "envelope with |value|", at, at), average(fine.envelope * abs(fields))
        for above, coarse in enumerate(scales[at : at + 3], at):
            stretching = average(fine.axis * coarse.saddle.conj())
            yield Label("skewness", "axis along saddle", at, above), stretching.real
            yield Label("handedness", "axis across saddle", at, above), stretching.imag
            if above == at:
                continue
            pairs = {
                ("skewness", "envelope with band"): (fine.envelope, coarse.band),
                ("clustering", "envelope with |band|"): (fine.envelope, abs(coarse.band)),
                ("clustering", "envelope with envelope"): (fine.envelope, coarse.envelope),
                ("alignment", "axis with axis"): (fine.axis, coarse.axis.conj()),
            }
            for (group, name), (first, second) in pairs.items():
                yield Label(group, name, at, above), average(first * second).real


def _transform(fields: Array, grid: Grid) -> Iterator[tuple[Array, Array, Array]]:
    """The band, slope and saddle at each scale from the finest, as (sample, pixel)."""
    count = scale_count(grid.shape)
    inside = [slice(None)] * 3
    for axis, wraps in enumerate(grid.wraps, 1):
        if not wraps:
            fields, inside[axis] = _extended(fields, axis, FINEST_WAVELENGTH * 2 ** (count - 1))
    fft = fft_for(fields)
    modes = fft.fft2(fields)
    rings, turn = (like(each, fields) for each in _filters(tuple(fields.shape[1:]), count))
    for ring in rings:
        band = modes * ring
        filtered = (
            fft.ifft2(each)[tuple(inside)].reshape(len(fields), -1)
            for each in (band, band * (1j * turn), band * turn**2)
        )
        yield next(filtered).real, next(filtered), next(filtered)


def _extended(fields: Array, axis: int, margin: int) -> tuple[Array, slice]:
    """Fields continued past both edges with their slope unbroken and fading to 0, and where they now lie."""
    size = fields.shape[axis]
    margin = min(margin, size // 2)
    after = next_fast_len(size + 2 * margin) - size - margin
    ramp = np.pad(np.ones(size, np.float32), (margin, after), "linear_ramp")
    fade = np.sin(np.pi / 2 * ramp) ** 2
    edge, mirror = (
        namespace(fields).take(
            fields, like(np.pad(np.arange(size), (margin, after), mode), fields), axis=axis
        )
        for mode in ("edge", "reflect")
    )
    extended = (2 * edge - mirror) * like(fade[:, None] if axis == 1 else fade, fields)
    return extended, slice(margin, margin + size)


@lru_cache(maxsize=2)
def _filters(shape: tuple[int, int], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Rings two octaves wide whose squares sum to 1, and e^{iθ}. The finest ring ends at Nyquist."""
    wavenumber = fftfreq(shape[1]) + 1j * fftfreq(shape[0])[:, None]
    octave = -np.log2(np.maximum(abs(wavenumber), _TINY) * FINEST_WAVELENGTH)
    rings = [np.sin(np.pi / 2 * np.maximum(1 - abs(octave - at), 0)) for at in range(count)]
    return np.array(rings, np.float32), np.exp(1j * np.angle(wavenumber)).astype(np.complex64)

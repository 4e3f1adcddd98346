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
from scipy import fft
from scipy.ndimage import binary_erosion

from fieldgen.evaluation.sets._grid import Grid
from fieldgen.evaluation.sets._masks import fill_gaps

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

    band: np.ndarray
    slope: np.ndarray
    saddle: np.ndarray
    envelope: np.ndarray  # the local amplitude, less its mean
    axis: np.ndarray  # g² / |g|, less its mean: the direction of the slope, whichever way it falls


def scale_count(shape: tuple[int, int]) -> int:
    """How many of the wavelengths 4, 8, 16, ... fit twice into the shorter side."""
    return min((min(shape) // (2 * FINEST_WAVELENGTH)).bit_length(), _MOST_SCALES)


def wavelet_statistics(batch: np.ndarray, grid: Grid, faint: float) -> dict[Label, np.ndarray]:
    """Each field's statistics, and under the group "power" the variance of each of its bands.

    Gaps are filled for the transform and then left out. A field whose standard deviation is at most `faint`
    is blank, and its statistics are 0. Those of a field with no values are NaN.
    """
    average = _Average(~np.isnan(batch))
    fields = fill_gaps(batch)
    fields = fields - average(fields.reshape(len(batch), -1))[:, None, None]
    variance = average(fields.reshape(len(batch), -1) ** 2)
    fields /= np.sqrt(np.where(variance > faint**2, variance, np.inf))[:, None, None]
    fields = fields.astype(np.float32)

    found, scales = {}, []
    for at, (band, slope, saddle) in enumerate(_transform(fields, grid)):
        found[Label("power", "band", at, at)] = average(band**2) * variance
        band, slope, saddle = map(average.normalised, (band, slope, saddle))
        amplitude = np.sqrt((band**2 + np.abs(slope) ** 2) / 2)
        axis = slope**2 / (np.abs(slope) + _TINY)
        scales.append(_Scale(band, slope, saddle, average.centred(amplitude), average.centred(axis)))
        found[Label("sparsity", "amplitude", at, at)] = average(amplitude)
    found |= _within_scales(scales, average)
    found |= _between_scales(scales, fields.reshape(len(batch), -1), average)
    return {label: np.where(average.empty, np.nan, values) for label, values in found.items()}


class _Average:
    """Means over each field's valid pixels, less the rim of each gap, where the filling shows."""

    def __init__(self, valid: np.ndarray) -> None:
        self.empty, self.weights = ~valid.any(axis=(1, 2)), None
        if not valid.all():
            inner = binary_erosion(valid, np.ones((1, 3, 3), bool), border_value=1)
            enough = 2 * inner.sum(axis=(1, 2), keepdims=True) >= valid.sum(axis=(1, 2), keepdims=True)
            counted = np.where(enough, inner, valid).reshape(len(valid), -1)
            self.weights = (counted / np.maximum(counted.sum(axis=1, keepdims=True), 1)).astype(np.float32)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self.weights is None:
            return values.mean(axis=1)
        weighted = (values * self.weights).sum(axis=1)
        return weighted / np.maximum(self.weights.sum(axis=1, dtype=values.real.dtype), _TINY)

    def centred(self, values: np.ndarray) -> np.ndarray:
        return values - self(values)[:, None]

    def normalised(self, values: np.ndarray) -> np.ndarray:
        return values * (self(np.abs(values) ** 2)[:, None] + _TINY) ** -0.5


def _within_scales(scales: list[_Scale], average: _Average) -> Iterator[tuple[Label, np.ndarray]]:
    for at, scale in enumerate(scales):
        for name, values in (("band", scale.band), ("slope", scale.slope), ("saddle", scale.saddle)):
            yield Label("sparsity", name, at, at), average(np.abs(values))
        yield Label("skewness", "band", at, at), average(scale.band * np.abs(scale.band))
        for name, direction in _DIRECTIONS.items():
            along = average.normalised((scale.slope * direction.conjugate()).real)
            yield Label("direction", f"sparsity along {name}", at, at), average(np.abs(along))
            yield Label("direction", f"skewness along {name}", at, at), average(along * np.abs(along))


def _between_scales(
    scales: list[_Scale], fields: np.ndarray, average: _Average
) -> Iterator[tuple[Label, np.ndarray]]:
    for at, fine in enumerate(scales):
        yield Label("skewness", "envelope with value", at, at), average(fine.envelope * fields)
        yield Label("clustering", "envelope with |value|", at, at), average(fine.envelope * np.abs(fields))
        for above, coarse in enumerate(scales[at : at + 3], at):
            stretching = average(fine.axis * coarse.saddle.conj())
            yield Label("skewness", "axis along saddle", at, above), stretching.real
            yield Label("handedness", "axis across saddle", at, above), stretching.imag
            if above == at:
                continue
            pairs = {
                ("skewness", "envelope with band"): (fine.envelope, coarse.band),
                ("clustering", "envelope with |band|"): (fine.envelope, np.abs(coarse.band)),
                ("clustering", "envelope with envelope"): (fine.envelope, coarse.envelope),
                ("alignment", "axis with axis"): (fine.axis, coarse.axis.conj()),
            }
            for (group, name), (first, second) in pairs.items():
                yield Label(group, name, at, above), average(first * second).real


def _transform(fields: np.ndarray, grid: Grid) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The band, slope and saddle at each scale from the finest, as (sample, pixel)."""
    count = scale_count(grid.shape)
    inside = [slice(None)] * 3
    for axis, wraps in ((1, grid.periodic), (2, grid.periodic or grid.circles)):
        if not wraps:
            fields, inside[axis] = _extended(fields, axis, FINEST_WAVELENGTH * 2 ** (count - 1))
    modes = fft.fft2(fields)
    rings, turn = _filters(fields.shape[1:], count)
    for ring in rings:
        band = modes * ring
        filtered = (
            fft.ifft2(each)[tuple(inside)].reshape(len(fields), -1)
            for each in (band, band * (1j * turn), band * turn**2)
        )
        yield next(filtered).real.copy(), next(filtered), next(filtered)


def _extended(fields: np.ndarray, axis: int, margin: int) -> tuple[np.ndarray, slice]:
    """Fields continued past both edges with their slope unbroken and fading to 0, and where they now lie."""
    size = fields.shape[axis]
    margin = min(margin, size // 2)
    after = fft.next_fast_len(size + 2 * margin) - size - margin
    widths = [(margin, after) if each == axis else (0, 0) for each in range(3)]
    ramp = np.pad(np.ones(size, np.float32), (margin, after), "linear_ramp")
    fade = np.sin(np.pi / 2 * ramp) ** 2
    extended = np.pad(fields, widths, "reflect", reflect_type="odd") * (fade[:, None] if axis == 1 else fade)
    return extended, slice(margin, margin + size)


@lru_cache(maxsize=2)
def _filters(shape: tuple[int, int], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Rings two octaves wide whose squares sum to 1, and e^{iθ}. The finest ring ends at Nyquist."""
    wavenumber = fft.fftfreq(shape[1]) + 1j * fft.fftfreq(shape[0])[:, None]
    octave = -np.log2(np.maximum(np.abs(wavenumber), _TINY) * FINEST_WAVELENGTH)
    rings = [np.sin(np.pi / 2 * np.maximum(1 - np.abs(octave - at), 0)) for at in range(count)]
    return np.array(rings, np.float32), np.exp(1j * np.angle(wavenumber)).astype(np.complex64)

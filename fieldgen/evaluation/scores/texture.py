"""The distance between two sets in statistics that a spectrum does not fix."""

from collections.abc import Iterable
from typing import NamedTuple, Unpack

import numpy as np

from fieldgen.core.arrays import (
    Array,
    like,
    namespace,
    on_host,
    root,
)
from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs import Dims, Fields, Score, read_pair, refuse_gradient
from fieldgen.evaluation.scores.wavelets import FINEST_WAVELENGTH, Label, scale_count, wavelet_statistics
from fieldgen.evaluation.sets.fields import FieldSet, concatenate
from fieldgen.evaluation.sets.masks import shared_pixels, steady_map

_FAINT = 1e-3  # of the reference's standard deviation: fainter fields are blank, and fainter scales empty
_LEAST_SPREAD = 1e-3  # statistics are of order 1, and those of a lattice may not vary at all


class _Table(NamedTuple):
    shares: np.ndarray  # of each statistic, such that the groups count alike
    values: Array  # (field, statistic)


def texture_error(
    generated: Fields, reference: Fields, *, periodic: bool | None = None, **dims: Unpack[Dims]
) -> Score:
    """The distance in non-Gaussian wavelet statistics, in standard deviations of the true fields.

        z_s = (mean_generated s − mean_reference s) / sd_reference s,    error² = mean over groups of mean z²

    Each statistic s is taken field by field. The groups are sparsity, skewness, direction, clustering,
    alignment and handedness. It ignores each field's mean and amplitude, and has a gradient with respect to
    the generated fields. n true fields against m others score about √(1/n + 1/m).

    On a region, the reference's mean map is removed from both sets first, unless the fields are as
    intermittent as showers. NaN is left out, and so are scales that the reference leaves empty, and blank
    fields if the reference has some.

    Examples
    --------
    >>> fields = np.random.default_rng(0).standard_normal((8, 16, 24))
    >>> round(texture_error(3 * fields + 1, fields), 3)
    0.0
    >>> texture_error(fields**3, fields) > 1
    True
    """
    refuse_gradient(reference, "The texture error has no gradient with respect to the reference")
    inputs = read_pair(generated, reference, gradient="kept", periodic=periodic, dims=dims)
    return inputs.score(texture_distance)


def texture_distance(generated: FieldSet, reference: FieldSet) -> Array:
    """The texture error of two sets: the root mean square of z, with every group of statistics alike."""
    own, truth = generated.keep(("texture", reference.whole), lambda: _tables(generated, reference))
    (mean, _), (true_mean, variance) = _moments(own, generated.repeats), _moments(truth, reference.repeats)
    least = _moments(truth, reference.whole.repeats)[1] / 4  # a replicate may hold one field many times
    squares = (mean - true_mean) ** 2 / (namespace(least).maximum(variance, least) + _LEAST_SPREAD**2)
    return root(squares @ like(truth.shares, squares))


def _moments(table: _Table, repeats: np.ndarray) -> tuple[Array, Array]:
    """The mean and the unbiased variance over the fields that have values."""
    present = ~np.isnan(on_host(table.values[:, 0]))
    values, count = table.values[present], int(repeats[present].sum())
    weights = like(repeats[present].astype(float), values)
    mean = weights @ values / max(count, 1)
    return mean, weights @ (values - mean) ** 2 / max(count - 1, 1)


def _tables(generated: FieldSet, reference: FieldSet) -> tuple[_Table, _Table]:
    """Both sets' statistics, at the scales where the reference holds more than round-off."""
    generated, reference, grid = generated.whole, reference.whole, reference.grid
    if not scale_count(grid.shape):
        raise FieldgenError(
            f"Texture needs at least {2 * FINEST_WAVELENGTH} pixels a side, but the grid is {grid.shape}."
        )
    if len(reference) < 2:
        raise FieldgenError("Texture is measured in the spread between true fields. Give at least 2.")
    valid, summary = shared_pixels(generated, reference), reference.summary
    mean, variance = np.where(valid, summary.mean, np.nan), reference.variance_map
    level = np.nanmean(mean)
    # Showers are left whole: less their mean map, every dry day would show that map's texture.
    showery = (level - summary.low[valid].min()) ** 2 < np.nanmean(variance)
    background = level if grid.periodic or showery else steady_map(mean, variance, len(reference))
    background = np.where(valid, background, np.nan)
    faint = max(
        _FAINT * np.sqrt(np.nanmean(variance + (mean - background) ** 2)),
        max(reference.precision, 1e-13) * np.sqrt(np.nanmean(variance + mean**2)),
    )

    # Tensors in double precision stay so, or finite differences could not check their gradient.
    single = generated.tensor is None or generated.data.dtype != np.float64

    def measure(fields: FieldSet) -> dict[Label, Array]:
        return fields.reduce(
            lambda batch: wavelet_statistics(batch - like(background, batch), grid, float(faint), single),
            _joined,
        )

    truth = reference.keep(("wavelets", valid.tobytes()), lambda: measure(reference))
    held = {
        s.fine for s, power in truth.items() if s.group == "power" and np.nanmean(on_host(power)) > faint**2
    }
    labels = [s for s in truth if s.group != "power" and {s.fine, s.coarse} <= held]
    if not labels:
        raise FieldgenError("The reference fields are blank or all alike, so they have no texture to match.")
    xp = namespace(truth[labels[0]])
    own, true = (xp.stack([found[s] for s in labels], axis=1) for found in (measure(generated), truth))
    if generated.tensor is None:
        own, true = own.astype(np.float64), true.astype(np.float64)
    if 2 <= true.any(1).sum() < len(true):  # dry days would swell the spread, and they have no texture
        own, true = (xp.where(values.any(1)[:, None], values, xp.nan) for values in (own, true))
    _, groups, sizes = np.unique([s.group for s in labels], return_inverse=True, return_counts=True)
    shares = 1 / (len(sizes) * sizes[groups])
    return _Table(shares, own), _Table(shares, true)


def _joined(parts: Iterable[dict[Label, Array]]) -> dict[Label, Array]:
    batches = list(parts)
    return {label: concatenate(batch[label] for batch in batches) for label in batches[0]}

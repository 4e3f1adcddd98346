"""The distance between two sets in statistics that a spectrum does not fix.

    z_s = (mean_generated s − mean_reference s) / sd_reference s,    error² = mean over groups of mean_s z_s²

Each statistic s is taken field by field, so sd is the spread between true fields. The groups are sparsity,
skewness, direction, clustering, alignment and handedness, and they count alike.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs import Fields, Score, read_inputs
from fieldgen.evaluation.scores._wavelets import FINEST_WAVELENGTH, Label, scale_count, wavelet_statistics
from fieldgen.evaluation.sets._fields import FieldSet
from fieldgen.evaluation.sets._masks import shared_pixels, steady_map

_FAINT = 1e-3  # of the reference's standard deviation: fainter fields are blank, and fainter scales empty
_LEAST_SPREAD = 1e-3  # statistics are of order 1, and those of a lattice may not vary at all


class _Table(NamedTuple):
    labels: list[Label]
    values: np.ndarray  # (field, statistic)


def texture_error(generated: Fields, reference: Fields, *, periodic: bool | None = None) -> Score:
    """The distance in non-Gaussian wavelet statistics, in standard deviations of the true fields.

    It sees fronts, filaments, intermittency, skewness and handedness, and ignores each field's mean and
    amplitude. n true fields against m others score about √(1/n + 1/m). On a region, the reference's mean
    map is removed from both sets first, unless the fields are as intermittent as showers. NaN is left out,
    and so are scales that the reference leaves empty, and blank fields if the reference has some.
    """
    return read_inputs(periodic, generated=generated, reference=reference).score(texture_distance)


def texture_distance(generated: FieldSet, reference: FieldSet) -> float:
    """The texture error of two sets: the root mean square of z, with every group of statistics alike."""
    own, truth = generated.keep(("texture", reference.whole), lambda: _tables(generated, reference))
    (mean, _), (true_mean, variance) = _moments(own, generated.repeats), _moments(truth, reference.repeats)
    least = _moments(truth, reference.whole.repeats)[1] / 4  # a replicate may hold one field many times
    squares = (mean - true_mean) ** 2 / (np.maximum(variance, least) + _LEAST_SPREAD**2)
    groups = np.array([label.group for label in truth.labels])
    return float(np.sqrt(np.mean([squares[groups == group].mean() for group in dict.fromkeys(groups)])))


def _moments(table: _Table, repeats: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the unbiased variance over the fields that have values."""
    present = ~np.isnan(table.values[:, 0])
    values, weights = table.values[present], repeats[present]
    mean = weights @ values / max(weights.sum(), 1)
    return mean, weights @ (values - mean) ** 2 / max(weights.sum() - 1, 1)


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
    dtype = reference.data.dtype
    precision = max(float(np.finfo(dtype).eps), 1e-13) if dtype.kind == "f" else 1e-13
    faint = max(
        _FAINT * np.sqrt(np.nanmean(variance + (mean - background) ** 2)),
        precision * np.sqrt(np.nanmean(variance + mean**2)),
    )

    def measure(fields: FieldSet) -> dict[Label, np.ndarray]:
        return fields.reduce(lambda batch: wavelet_statistics(batch - background, grid, faint), _joined)

    truth = reference.keep(("wavelets", valid.tobytes()), lambda: measure(reference))
    held = {s.fine for s, power in truth.items() if s.group == "power" and np.nanmean(power) > faint**2}
    labels = [s for s in truth if s.group != "power" and {s.fine, s.coarse} <= held]
    if not labels:
        raise FieldgenError("The reference fields are blank or all alike, so they have no texture to match.")
    own, true = (
        np.stack([found[label] for label in labels], axis=1, dtype=np.float64)
        for found in (measure(generated), truth)
    )
    if 2 <= true.any(axis=1).sum() < len(true):  # dry days would swell the spread, and they have no texture
        for values in (own, true):
            values[~values.any(axis=1)] = np.nan
    return _Table(labels, own), _Table(labels, true)


def _joined(parts: Iterable[dict[Label, np.ndarray]]) -> dict[Label, np.ndarray]:
    batches = list(parts)
    return {label: np.concatenate([batch[label] for batch in batches]) for label in batches[0]}

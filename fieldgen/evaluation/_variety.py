"""Whether generated fields differ from one another, and from the context, as much as true fields do.

    diversity = mean distance to the nearest other field of the set,   generated over reference
    novelty   = mean distance to the nearest linear blend of the context,   generated over reference

Both are 1 for true fields, and 0 for a generator that repeats itself or only mixes what it was shown.
"""

import numpy as np
from scipy import fft, linalg

from fieldgen._errors import FieldgenError
from fieldgen.evaluation._distances import amplitudes, best_overlaps, squared_distances, views
from fieldgen.evaluation._fields import FieldSet, concatenate
from fieldgen.evaluation._grid import Grid
from fieldgen.evaluation._masks import shared_pixels
from fieldgen.evaluation.inputs import Fields, Score, read_inputs

_FIELDS = (16, 256)
_MOST_VALUES = 2**24
_NO_DISTANCE = 1e-4  # of a field's norm


def diversity(generated: Fields, reference: Fields, *, periodic: bool | None = None) -> Score:
    """1 if generated fields lie as far apart as true ones, and 0 if each has a twin.

    Up to 256 fields are taken from each set, as many from one as from the other. On a periodic grid a twin
    may be shifted, reflected, turned or negated. Neighbours in one block of time do not count.
    """
    return read_inputs(periodic, generated=generated, reference=reference).in_blocks().score(neighbour_ratio)


def novelty(generated: Fields, reference: Fields, *, context: Fields) -> Score:
    """1 if generated fields lie as far from all blends of the context as true ones, and 0 if they are blends.

    Blends of shifted fields are not found. Pixels that are NaN in any field are left out.
    """
    return read_inputs(None, generated=generated, reference=reference, context=context).score(blend_ratio)


def neighbour_ratio(generated: FieldSet, reference: FieldSet) -> float:
    """The diversity of a set."""
    pixels = shared_pixels(generated, reference, complete=True)
    count = min(len(generated), len(reference), int(np.clip(_MOST_VALUES // pixels.size, *_FIELDS)))

    def mean_distance(fields: FieldSet) -> float:
        chosen = np.arange(count) * len(fields) // count
        key = "neighbours", count, pixels.tobytes()
        distances = fields.keep(key, lambda: _neighbour_distances(fields.whole[chosen], pixels))
        weights = fields.repeats[chosen]
        return np.average(distances, weights=weights if weights.any() else None)

    found, truth = mean_distance(generated), mean_distance(reference)
    if not truth:
        raise FieldgenError("Every reference field has a twin, so diversity has no scale. Drop the repeats.")
    return float(found / truth)


def _neighbour_distances(fields: FieldSet, pixels: np.ndarray) -> np.ndarray:
    if len(fields) < 2:
        raise FieldgenError("Diversity needs at least 2 fields in each set.")
    blocks = fields.blocks if fields.blocks.any() else np.arange(len(fields))
    barred = np.where(blocks[:, None] == blocks, np.inf, 0)
    values = fields.load()
    values = np.where(pixels, values - (values[:, pixels].mean() if fields.grid.periodic else values[0]), 0)
    rows = values.reshape(len(values), -1)
    norms = np.einsum("ij,ij->i", rows, rows)
    if fields.grid.periodic:
        squared = _aligned_distances(values, norms, barred, fields.grid)
    else:
        squared = (squared_distances(rows, rows) + barred).min(axis=1)
    return np.sqrt(np.where(squared > _NO_DISTANCE**2 * norms, squared, 0))


def _aligned_distances(values: np.ndarray, norms: np.ndarray, barred: np.ndarray, grid: Grid) -> np.ndarray:
    """Squared distances at the best shift to the likeliest twin: the nearest in Fourier amplitudes."""
    modes = fft.rfft2(values)
    own, best = amplitudes(modes, grid), np.full(len(values), np.inf)
    # A half turn only conjugates the modes, up to a shift, so half of the views stand for all.
    for view in views(values)[::4] + views(values)[1::4]:
        view_hat = fft.rfft2(view)
        twins = (squared_distances(own, amplitudes(view_hat, grid)) + barred).argmin(axis=1)
        for twin_hat in (view_hat[twins], view_hat[twins].conj()):
            best = np.minimum(best, norms + norms[twins] - 2 * best_overlaps(modes * twin_hat, grid))
    return best


def blend_ratio(generated: FieldSet, reference: FieldSet, context: FieldSet) -> float:
    """The novelty of a set."""
    pixels = shared_pixels(generated, reference, context, complete=True)
    key = "blends", context, pixels.tobytes()

    def mean_distance(fields: FieldSet) -> float:
        distances = fields.keep(key, lambda: _blend_distances(fields, context, pixels))
        return np.average(distances, weights=fields.repeats)

    found, truth = mean_distance(generated), mean_distance(reference)
    if not truth:
        raise FieldgenError(
            "Blends of the context give the reference too, so novelty has no scale. Use a smaller context, "
            "and keep it apart from the reference."
        )
    return float(found / truth)


def _blend_distances(fields: FieldSet, context: FieldSet, pixels: np.ndarray) -> np.ndarray:
    def span() -> tuple[np.ndarray, np.ndarray]:
        examples = context.load()[:, pixels]
        return examples.mean(axis=0), linalg.orth((examples - examples.mean(axis=0)).T)

    centre, basis = context.keep(("span", pixels.tobytes()), span)

    def distances(batch: np.ndarray) -> np.ndarray:
        rows = batch[:, pixels] - centre
        left = np.linalg.norm(rows - (rows @ basis) @ basis.T, axis=1)
        return np.where(left > _NO_DISTANCE * np.linalg.norm(rows, axis=1), left, 0)

    return fields.reduce(distances, concatenate)

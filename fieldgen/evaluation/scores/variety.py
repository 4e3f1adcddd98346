"""Whether generated fields differ from one another, and from the context, as much as true fields do.

Both are 1 for true fields, and 0 for a generator that repeats itself or only mixes what it was shown.
Showers differ so much in strength that one storm would decide either mean. So there, dry fields are left out
and each distance is relative to the field's own size.
"""

from typing import Unpack

import numpy as np
from scipy import fft, linalg

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs import Dims, Fields, Score, read_inputs, read_pair
from fieldgen.evaluation.scores.distances import amplitudes, best_overlaps, squared_distances, views
from fieldgen.evaluation.scores.rain import field_means, is_rain
from fieldgen.evaluation.sets.fields import FieldSet, concatenate
from fieldgen.evaluation.sets.grid import Grid
from fieldgen.evaluation.sets.masks import shared_pixels
from fieldgen.fields.subsets import spread_out

_FIELDS = (16, 256)
_MOST_VALUES = 2**24
_UNEVEN = 0.75  # the spread of the fields' means over their mean, above which rain comes in showers
_NO_DISTANCE = 1e-4  # of a field's norm


def diversity(
    generated: Fields, reference: Fields, *, periodic: bool | None = None, **dims: Unpack[Dims]
) -> Score:
    """1 if generated fields lie as far apart as true ones, and 0 if each has a twin.

        mean distance to the nearest other field of the set,   generated over reference

    Up to 256 fields are taken from each set, as many from one as from the other. On a periodic grid a twin
    may be shifted, reflected, turned or negated. Neighbours in one block of time do not count.

    Examples
    --------
    >>> fields = np.random.default_rng(0).standard_normal((8, 16, 24))
    >>> diversity(fields[[0, 0, 1, 1]], fields)
    0.0
    """
    return read_pair(generated, reference, periodic=periodic, dims=dims).in_blocks().score(neighbour_ratio)


def novelty(generated: Fields, reference: Fields, *, context: Fields, **dims: Unpack[Dims]) -> Score:
    """1 if generated fields lie as far from all blends of the context as true ones, and 0 if they are blends.

        mean distance to the affine span of the context,   generated over reference

    Blends of shifted fields are not found. Pixels that are NaN in any field are left out.

    Examples
    --------
    >>> fields = np.random.default_rng(0).standard_normal((8, 16, 24))
    >>> novelty(fields[:1] / 2 + fields[1:2] / 2, fields[4:], context=fields[:4])
    0.0
    """
    sets = {"generated": generated, "reference": reference, "context": context}
    return read_inputs(sets, dims=dims).score(blend_ratio)


def neighbour_ratio(generated: FieldSet, reference: FieldSet) -> float:
    """The diversity of a set."""
    pixels, showers = shared_pixels(generated, reference, complete=True), _are_showers(reference)
    usable = {fields: _usable(fields, showers) for fields in (generated, reference)}
    count = min(*map(len, usable.values()), int(np.clip(_MOST_VALUES // pixels.size, *_FIELDS)))
    if count < 2:
        raise FieldgenError(f"Diversity needs at least 2 {'wet ' * showers}fields in each set.")

    def mean_distance(fields: FieldSet) -> float:
        chosen = usable[fields][spread_out(len(usable[fields]), count)]
        key = "neighbours", count, showers, pixels.tobytes()
        distances, nearest = fields.keep(key, lambda: _neighbours(fields.whole[chosen], pixels, showers))
        # A distance rests on the fields at both of its ends, so a replicate must feel each of them.
        repeats = fields.repeats[chosen]
        return distances.mean() + np.mean((repeats + repeats[nearest] - 2) * (distances - distances.mean()))

    found, truth = mean_distance(generated), mean_distance(reference)
    if not truth and reference.draw is None:
        raise FieldgenError("Every reference field has a twin, so diversity has no scale. Drop the repeats.")
    return float(found / truth) if truth else np.nan


def _are_showers(reference: FieldSet) -> bool:
    def decide() -> bool:
        if not is_rain(reference):
            return False
        means = field_means(reference.whole)
        return bool(means.std() > _UNEVEN * means.mean())

    return reference.keep("showers", decide)


def _usable(fields: FieldSet, showers: bool) -> np.ndarray:
    """The fields that count: of showers, only the wet ones."""
    if not showers:
        return np.arange(len(fields))
    return fields.keep("wet", lambda: np.flatnonzero(fields.whole.reduce(_is_wet, concatenate)))


def _is_wet(batch: np.ndarray) -> np.ndarray:
    return np.any(batch > 0, axis=(1, 2))


def _neighbours(fields: FieldSet, pixels: np.ndarray, relative: bool) -> tuple[np.ndarray, np.ndarray]:
    """The distance from each field to its nearest neighbour in another block, and which that is."""
    blocks = fields.blocks if fields.blocks.any() else np.arange(len(fields))
    barred = np.where(blocks[:, None] == blocks, np.inf, 0)
    values = np.where(pixels, fields.load(), 0)
    if relative:
        values /= np.maximum(np.linalg.norm(values, axis=(1, 2), keepdims=True), 1e-300)
    values -= pixels * (values[:, pixels].mean() if fields.grid.periodic else values[0])
    rows = values.reshape(len(values), -1)
    norms = np.einsum("ij,ij->i", rows, rows)
    if fields.grid.periodic:
        squared = _aligned_distances(values, norms, barred, fields.grid)
    else:
        squared = squared_distances(rows, rows) + barred
    least = squared.min(axis=1)
    return np.sqrt(np.where(least > _NO_DISTANCE**2 * norms, least, 0)), squared.argmin(axis=1)


def _aligned_distances(values: np.ndarray, norms: np.ndarray, barred: np.ndarray, grid: Grid) -> np.ndarray:
    """Squared distances at the best shift to the likeliest twins, the nearest in amplitudes, and else inf."""
    modes, each = fft.rfft2(values), np.arange(len(values))
    own, best = amplitudes(modes, grid), np.full(barred.shape, np.inf)
    # A half turn only conjugates the modes, up to a shift, so half of the views stand for all.
    for view in views(values)[::4] + views(values)[1::4]:
        view_hat = fft.rfft2(view)
        twins = (squared_distances(own, amplitudes(view_hat, grid)) + barred).argmin(axis=1)
        for twin_hat in (view_hat[twins], view_hat[twins].conj()):
            squared = norms + norms[twins] - 2 * best_overlaps(modes * twin_hat, grid)
            best[each, twins] = np.minimum(best[each, twins], squared)
    return best


def blend_ratio(generated: FieldSet, reference: FieldSet, context: FieldSet) -> float:
    """The novelty of a set."""
    pixels = shared_pixels(generated, reference, context, complete=True)
    showers = _are_showers(reference)
    key = "blends", context, showers, pixels.tobytes()

    def mean_distance(fields: FieldSet) -> float:
        distances = fields.keep(key, lambda: _blend_distances(fields, context, pixels, showers))
        usable = _usable(fields, showers)
        if not len(usable):
            raise FieldgenError(f"Every {fields.role} field is dry, so none can be new.")
        weights = fields.repeats[usable]
        return np.average(distances[usable], weights=weights if weights.any() else None)

    found, truth = mean_distance(generated), mean_distance(reference)
    if not truth:
        raise FieldgenError(
            "Blends of the context give the reference too, so novelty has no scale. Use a smaller context, "
            "and keep it apart from the reference."
        )
    return float(found / truth)


def _blend_distances(fields: FieldSet, context: FieldSet, pixels: np.ndarray, relative: bool) -> np.ndarray:
    def span() -> tuple[np.ndarray, np.ndarray]:
        examples = context.load()[:, pixels]
        return examples.mean(axis=0), linalg.orth((examples - examples.mean(axis=0)).T)

    centre, basis = context.keep(("span", pixels.tobytes()), span)

    def distances(batch: np.ndarray) -> np.ndarray:
        rows = batch[:, pixels] - centre
        left = np.linalg.norm(rows - (rows @ basis) @ basis.T, axis=1)
        left = np.where(left > _NO_DISTANCE * np.linalg.norm(rows, axis=1), left, 0)
        return (
            np.minimum(left / np.maximum(np.linalg.norm(batch[:, pixels], axis=1), 1e-300), 1)
            if relative
            else left
        )

    return fields.reduce(distances, concatenate)

"""How much of the samples is cut and pasted from the context.

Each patch loses its mean first. On a periodic grid it may also be reflected, turned or negated.
"""

import math
from typing import Unpack

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs import Dims, Fields, Score, read_inputs
from fieldgen.evaluation.scores.distances import views
from fieldgen.evaluation.sets.fields import FieldSet, concatenate

_SIDE = 5
_RATIO = 3.0**2  # distances here are squared
_ROUNDING = 1e-5  # of a patch's squared norm, in single precision
_FLAT = 0.01  # of the mean variance within patches: dry and blank patches are alike in every set
_PATCHES = (128, 512)
_MOST_PAIRS = 2**25
_MOST_PLACES = 2**20
_PLACES_AT_ONCE = 1024


def patch_copy_rate(
    generated: Fields, context: Fields, *, periodic: bool | None = None, **dims: Unpack[Dims]
) -> Score:
    """The share of patches of 5 × 5 pixels that are copied from anywhere in the context, from 0 to 1.

        a copy has d₁ < d₂ / 3,   for its distances to the nearest patches of the two nearest context fields

    It catches a collage, which `copy_rate` misses. For a control, pass held-out true fields as `generated`.
    Up to 512 patches are tried, none of them flat or with NaN. In a context of over a million values, only
    the middle of the grid is searched.

    Examples
    --------
    >>> fields = np.random.default_rng(0).standard_normal((8, 16, 24))
    >>> patch_copy_rate(fields, fields[:2])
    0.25
    """
    inputs = read_inputs({"generated": generated, "context": context}, periodic=periodic, dims=dims)
    return inputs.score(share_pasted)


def share_pasted(generated: FieldSet, context: FieldSet) -> float:
    """The patch copy rate of a set."""
    owners, copied = generated.keep(("pasted", context), lambda: _pasted(generated.whole, context))
    weights = generated.repeats[owners]
    return float(weights @ copied / max(weights.sum(), 1))


def _pasted(generated: FieldSet, context: FieldSet) -> tuple[np.ndarray, np.ndarray]:
    """The field of each patch that was tried, and whether the patch is a copy."""
    shape, periodic = context.grid.shape, context.grid.periodic
    if len(context) < 2 or min(shape) < _SIDE:
        raise FieldgenError(
            f"The patch copy rate needs 2 context fields or more, of at least {_SIDE} × {_SIDE}."
        )
    share = min(1, math.sqrt(_MOST_PLACES / len(context) / math.prod(shape)))
    margins = [(size - max(_SIDE, round(share * size))) // 2 for size in shape]
    middle = np.s_[:, margins[0] : shape[0] - margins[0], margins[1] : shape[1] - margins[1]]

    def cropped(fields: FieldSet) -> np.ndarray:
        return fields.reduce(lambda batch: batch[middle].copy(), concatenate)

    examples, random = cropped(context), np.random.default_rng(0)
    variances = np.concatenate(
        [_patches(each).var(axis=1) for each in examples[:: math.ceil(len(examples) / 32)]]
    )
    if not variances.any():
        raise FieldgenError(
            f"The context has no patch of {_SIDE} × {_SIDE} pixels that varies and has no NaN."
        )
    scale, turns = np.sqrt(variances.mean()), 8 if periodic else 1
    wanted = int(np.clip(_MOST_PAIRS // (turns * examples.size), *_PATCHES))
    chosen = np.unique(np.arange(wanted) * len(generated) // wanted)
    tried = []
    for field in cropped(generated[chosen]):
        patches = _patches(field) / scale
        tried.append(random.permutation(patches[patches.var(axis=1) > _FLAT])[: wanted // len(chosen)])
    owners, queries = np.repeat(chosen, [len(each) for each in tried]), np.concatenate(tried)
    if not len(queries):
        return owners, np.zeros(0, bool)
    wrapping = [(0, 0), *((0, (_SIDE - 1) * (periodic and not margin)) for margin in margins)]
    distances = _nearest_in_each(queries, np.pad(examples, wrapping, "wrap") / scale, periodic)
    nearest, second = np.partition(distances, 1, axis=0)[:2]
    return owners, _RATIO * (nearest + _ROUNDING * (queries**2).sum(axis=1)) < second


def _patches(field: np.ndarray) -> np.ndarray:
    """Every patch without NaN, less its mean, as a row."""
    rows = sliding_window_view(field, (_SIDE, _SIDE)).reshape(-1, _SIDE**2)
    means = rows.mean(axis=1, keepdims=True)
    return (rows - means)[~np.isnan(means[:, 0])]


def _nearest_in_each(queries: np.ndarray, examples: np.ndarray, symmetric: bool) -> np.ndarray:
    """The squared distance from each query to the nearest patch of each example, as (example, query)."""
    squares = queries.reshape(-1, _SIDE, _SIDE)
    turned = np.reshape(views(squares) if symmetric else squares, (-1, _SIDE**2)).astype(np.float32)
    best = np.full((len(examples), len(turned)), -np.inf, np.float32)
    for closest, example in zip(best, examples, strict=True):
        patches = _patches(example).astype(np.float32)
        for start in range(0, len(patches), _PLACES_AT_ONCE):
            part = patches[start : start + _PLACES_AT_ONCE]
            overlaps = part @ turned.T
            if symmetric:
                np.abs(overlaps, out=overlaps)
            overlaps -= (part**2).sum(axis=1, keepdims=True) / 2
            np.maximum(closest, overlaps.max(axis=0), out=closest)
    overlap = best.reshape(len(examples), -1, len(queries)).max(axis=1)
    return np.maximum((queries**2).sum(axis=1) - 2 * overlap, 0)

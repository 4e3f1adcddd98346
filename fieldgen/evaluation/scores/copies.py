"""How often samples are copies of the context.

On a periodic grid the distance is the least over every shift, reflection, quarter
turn and sign. Shifts leave Fourier amplitudes alone, so | |ĝ| − |ĉ| | bounds that distance from below,
and only the pairs that could change the answer are searched.
"""

import hashlib
from collections import Counter
from functools import partial
from typing import Unpack

import numpy as np
from scipy import fft

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs import Dims, Fields, Score, read_inputs
from fieldgen.evaluation.scores.distances import amplitudes, best_overlaps, squared_distances, views
from fieldgen.evaluation.sets.fields import FieldSet, concatenate
from fieldgen.evaluation.sets.grid import Grid
from fieldgen.evaluation.sets.masks import shared_pixels

_RATIO = 3.0**2  # all distances here are squared
_IDENTICAL = 1e-10  # of a field's squared norm
_SEARCH_PIXELS = 2**17


def copy_rate(
    generated: Fields, context: Fields, *, periodic: bool | None = None, **dims: Unpack[Dims]
) -> Score:
    """The share of generated fields that copy a context field, from 0 to 1.

        a copy has d₁ < d₂ / 3,   for its distances d₁ and d₂ to the two nearest context fields

    On a periodic grid, shifted, reflected, turned and negated copies count too. For a control, pass
    held-out true fields as `generated`. Pixels that are NaN in any field are left out.

    Examples
    --------
    >>> fields = np.random.default_rng(0).standard_normal((8, 16, 24))
    >>> copy_rate(fields, fields[:2])
    0.25
    """
    inputs = read_inputs({"generated": generated, "context": context}, periodic=periodic, dims=dims)
    return inputs.score(share_copied)


def share_copied(generated: FieldSet, context: FieldSet) -> float:
    """The copy rate of a set."""
    copied = generated.keep(("copied", context), lambda: _copied(generated.whole, context))
    return float(np.average(copied, weights=generated.repeats))


def count_leaked(reference: FieldSet, context: FieldSet) -> int:
    """How many reference fields are in the context. Uniform or repeated ones do not count."""
    held, shown = (Counter(each.reduce(_digests, concatenate).tolist()) for each in (reference, context))
    return sum(count == 1 and digest in shown for digest, count in held.items() if digest)


def _digests(batch: np.ndarray) -> np.ndarray:
    """A text for each field that equal ones share, in single precision. It is empty for a uniform field."""
    with np.errstate(over="ignore"):
        rows = batch.reshape(len(batch), -1).astype(np.float32, order="C")
    varies = np.fmin.reduce(rows, axis=1) < np.fmax.reduce(rows, axis=1)
    return np.where(varies, [hashlib.sha256(row.data).hexdigest() for row in rows], "")


def _copied(generated: FieldSet, context: FieldSet) -> np.ndarray:
    if len(context) < 2:
        raise FieldgenError("The copy rate needs at least 2 context fields, and 1 was given.")
    pixels, grid, examples = shared_pixels(generated, context, complete=True), context.grid, context.load()
    centre = examples[:, pixels].mean() if grid.periodic else examples.mean(axis=0)
    examples = np.where(pixels, examples - centre, 0)
    search = _ShiftSearch(examples, grid) if grid.periodic else partial(_plain_distances, examples)

    def copied(batch: np.ndarray) -> np.ndarray:
        batch = np.where(pixels, batch - centre, 0)
        nearest, second = _two_nearest(search(batch))
        return (_RATIO * nearest < second) | (nearest <= _IDENTICAL * (batch**2).sum(axis=(1, 2)))

    return generated.reduce(copied, concatenate)


def _two_nearest(distances: np.ndarray) -> np.ndarray:
    return np.partition(distances, 1, axis=1)[:, :2].T


def _plain_distances(examples: np.ndarray, batch: np.ndarray) -> np.ndarray:
    return squared_distances(batch.reshape(len(batch), -1), examples.reshape(len(examples), -1))


class _ShiftSearch:
    """Distances from samples to context fields, exact wherever they decide whether a sample is a copy."""

    def __init__(self, examples: np.ndarray, grid: Grid) -> None:
        self.grid = grid
        self.views_hat = fft.rfft2(np.stack(views(examples), axis=1)).conj()
        self.amplitudes = amplitudes(self.views_hat, grid)
        self.norms = (examples**2).sum(axis=(1, 2))

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        batch_hat, norms = fft.rfft2(batch), (batch**2).sum(axis=(1, 2))
        bounds = squared_distances(amplitudes(batch_hat, self.grid), self.amplitudes)
        bounds = bounds.reshape(len(batch), *self.views_hat.shape[:2])
        distances = np.full(bounds.shape, np.inf)

        def measure(wanted: np.ndarray) -> np.ndarray:
            pairs = np.argwhere(wanted & np.isinf(distances))
            for part in np.array_split(pairs, 1 + len(pairs) * batch[0].size // _SEARCH_PIXELS):
                sample, example, view = part.T
                best = best_overlaps(batch_hat[sample] * self.views_hat[example, view], self.grid)
                distances[sample, example, view] = np.maximum(
                    norms[sample] + self.norms[example] - 2 * best, 0
                )
            return _two_nearest(distances.min(axis=2))[..., None, None]

        best_bounds = bounds.min(axis=2)
        likeliest = np.minimum(_two_nearest(best_bounds)[1][:, None], best_bounds)
        _, second = measure(bounds <= likeliest[..., None])
        nearest, second = measure(_RATIO * bounds <= second)
        measure((_RATIO * nearest < second) & (bounds <= _RATIO * nearest))
        return distances.min(axis=2)

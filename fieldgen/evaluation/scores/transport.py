"""The Wasserstein distance between two sets of whole fields: exact, and along random directions."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Unpack

import numpy as np

from fieldgen.core.arrays import (
    Array,
    like,
    namespace,
    root,
)
from fieldgen.core.errors import FieldgenError, check_seed
from fieldgen.evaluation.inputs import Dims, Fields, Score, read_pair
from fieldgen.evaluation.scores.distances import squared_distances
from fieldgen.evaluation.sets.fields import FieldSet, concatenate
from fieldgen.evaluation.sets.masks import shared_pixels

_MOST_PAIRS = 5000**2
_MOST_VALUES = 2**28
_MOST_LOADED_VALUES = 2**26
_BLOCK_VALUES = 2**23
_MOST_ITERATIONS = 10**8
_SINGLE_RANGE = (1e-20, 1e30)  # of costs that float32 holds with all its digits
_SINGLE_SHARE = 0.01  # of the mean cost: below it, float32 rounding could choose the wrong pairs
_ROUNDING = 1e-12  # of the mean cost, in double precision
_DIRECTIONS = (16, 256)
_MOST_DIRECTION_VALUES = 2**25
# Fields made from the noise of the same seed, as the Gaussian baseline is, would each lie along a direction.
_DIRECTION_STREAM = 2015


def w2(
    generated: Fields, reference: Fields, *, area_weighted: bool | None = None, **dims: Unpack[Dims]
) -> Score:
    """The 2-Wasserstein distance between sets of 1-D, 2-D or 3-D fields, in the fields' units.

        W2² = min over couplings π of Σ_ij π_ij |g_i − r_j|²,   with the Euclidean norm of whole fields

    Pixels that are NaN in any field are left out. W2 rewards blur, so read it beside its floor.

    Examples
    --------
    >>> fields = np.random.default_rng(0).standard_normal((8, 16, 24))
    >>> round(w2(fields + 1, fields), 1)  # √(16 × 24)
    19.6
    """
    return read_pair(generated, reference, takes="any fields", area_weighted=area_weighted, dims=dims).score(
        transport_distance
    )


def sliced_w2(
    generated: Fields,
    reference: Fields,
    *,
    area_weighted: bool | None = None,
    seed: int = 0,
    **dims: Unpack[Dims],
) -> Score:
    """W2 along random directions, in the fields' units. It streams, and it has a gradient.

        sliced W2² = mean over 256 unit vectors θ of W2²(θ · generated, θ · reference)

    Adding c to every pixel gives about |c|. Pixels that are NaN in any field are left out.

    Examples
    --------
    >>> fields = np.random.default_rng(0).standard_normal((8, 16, 24))
    >>> round(sliced_w2(fields + 2, fields))
    2
    """
    inputs = read_pair(
        generated, reference, takes="any fields", gradient="kept", area_weighted=area_weighted, dims=dims
    )
    return inputs.score(partial(sliced_distance, seed=check_seed(seed)))


def transport_distance(generated: FieldSet, reference: FieldSet) -> float:
    """W2 of two sets."""
    costs, distance = generated.keep(("transport", reference.whole), lambda: _solve(generated, reference))
    if generated.draw is None:
        return distance
    costs = costs[np.ix_(*(np.repeat(np.arange(len(s)), s.repeats) for s in (generated, reference)))]
    rows, columns, masses = _couple(costs)
    return float(np.sqrt(masses @ costs[rows, columns]))


def _solve(generated: FieldSet, reference: FieldSet, double: bool = False) -> tuple[np.ndarray, float]:
    """The cost of every pair, and W2. Pairs are chosen in single precision only where that is enough."""
    sets = generated.whole, reference.whole
    if len(generated) * len(reference) > _MOST_PAIRS or sum(s.data.size for s in sets) > _MOST_VALUES:
        raise FieldgenError(
            f"{len(generated)} against {len(reference)} fields of shape {reference.grid.shape} are too many "
            "for exact transport. Use sliced_w2 or marginal_w2, or score a random subset."
        )
    if sum(s.data.size for s in sets) > _MOST_LOADED_VALUES:
        costs = _costs_by_block(*sets)
        rows, columns, masses = _couple(costs)
        return costs, float(np.sqrt(masses @ costs[rows, columns]))
    double = double or any(s.data.dtype != np.float32 or s.steps for s in sets)
    first, second = _centred_rows(sets, np.float64 if double else np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        costs = squared_distances(first, second).astype(np.float64, copy=False)
    if not double and not _SINGLE_RANGE[0] < costs.max() < _SINGLE_RANGE[1]:
        return _solve(*sets, double=True)
    rows, columns, masses = _couple(costs)
    # The expanded square cancels badly near zero, so the chosen pairs are measured directly.
    gaps = (
        (first[row] - second[column]).astype(np.float64) for row, column in zip(rows, columns, strict=True)
    )
    cost = masses @ [gap @ gap for gap in gaps]
    if not double and cost < _SINGLE_SHARE * costs.mean():
        return _solve(*sets, double=True)
    return costs, float(np.sqrt(cost))


def _costs_by_block(generated: FieldSet, reference: FieldSet) -> np.ndarray:
    """The cost of every pair in double precision, with only a few fields of each set in memory at a time."""
    pixels = shared_pixels(generated, reference, complete=True)
    centre, scale = np.nan_to_num(reference.summary.mean), np.sqrt(reference.grid.weigh(pixels))
    size = max(1, _BLOCK_VALUES // pixels.size)

    def blocks(fields: FieldSet) -> Iterator[np.ndarray]:
        for start in range(0, len(fields), size):
            block = fields[start : start + size].load() - centre
            block[:, ~pixels] = 0
            yield np.multiply(block, scale, out=block).reshape(len(block), -1)

    costs = np.block([[squared_distances(a, b) for b in blocks(reference)] for a in blocks(generated)])
    return np.where(costs > _ROUNDING * costs.mean(), costs, 0)


def _centred_rows(sets: tuple[FieldSet, FieldSet], dtype: type) -> list[np.ndarray]:
    """Each field's weighted, valid pixels as a row, about the reference's mean."""
    grid, rows = sets[0].grid, [fields.load(dtype).reshape(len(fields), -1) for fields in sets]
    centres = [each.mean(axis=0) for each in rows]
    if not np.isnan(centres).any():
        if grid.area_weighted:
            scale = np.sqrt(grid.weigh(np.ones(grid.shape, bool))).astype(dtype).ravel()
            return [(each - centres[1]) * scale for each in rows]
        slight = np.abs(centres[1]).max() < (rows[1][0] - centres[1]).std()  # centring would save no digits
        return rows if slight else [each - centres[1] for each in rows]
    pixels = shared_pixels(*sets, complete=True)
    scale, valid = np.sqrt(grid.weigh(pixels)[pixels]), pixels.ravel()
    return [(each[:, valid] - centres[1][valid]) * scale for each in rows]


def sliced_distance(generated: FieldSet, reference: FieldSet, seed: int = 0) -> Array:
    """Sliced W2 of two sets."""
    sets = generated, reference
    projections = generated.keep(("slices", reference.whole, seed), lambda: _project(sets, seed))
    first, second = (
        namespace(along).sort(along[:, np.repeat(np.arange(len(s)), s.repeats)], axis=1)
        for along, s in zip(projections, sets, strict=True)
    )
    rows, columns, masses = couple_sorted(np.ones(first.shape[1]), np.ones(second.shape[1]))
    return root(((first[:, rows] - second[:, columns]) ** 2 @ like(masses, first)).mean())


def _project(sets: tuple[FieldSet, FieldSet], seed: int) -> list[Array]:
    """Each set along the same random unit vectors, as (direction, sample)."""
    pixels = shared_pixels(*sets, complete=True)
    count = np.clip(_MOST_DIRECTION_VALUES // pixels.size, *_DIRECTIONS)
    directions = np.random.default_rng([seed, _DIRECTION_STREAM]).standard_normal((count, pixels.sum()))
    directions /= np.sqrt(np.einsum("ij,ij->i", directions, directions))[:, None]
    directions *= np.sqrt(sets[0].grid.weigh(pixels)[pixels])
    return [s.reduce(lambda batch: batch[:, pixels] @ like(directions.T, batch), concatenate).T for s in sets]


def couple_sorted(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs and masses of the best coupling on a line, given the masses of points in rising order."""
    levels = [masses.cumsum() for masses in (first, second)]
    levels = [level / level[-1] for level in levels]
    merged = np.union1d(*levels)
    return levels[0].searchsorted(merged), levels[1].searchsorted(merged), np.diff(merged, prepend=0)


def _couple(costs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs of the best coupling, and their masses. Between sets of one size it is an assignment."""
    if costs.shape[0] == costs.shape[1]:
        from scipy.optimize import linear_sum_assignment

        rows, columns = linear_sum_assignment(costs)
        return rows, columns, np.full(len(rows), 1 / len(rows))
    import ot

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        plan, log = ot.emd([], [], costs / (costs.max() or 1), numItermax=_MOST_ITERATIONS, log=True)
    if log["warning"]:
        raise FieldgenError("Exact transport stopped before it found the optimum. Score fewer fields.")
    rows, columns = np.nonzero(plan)
    return rows, columns, plan[rows, columns]

"""The exact Wasserstein distance between two sets of whole fields.

W2² = min over couplings π of Σ_ij π_ij |g_i − r_j|²
"""

import warnings

import numpy as np

from fieldgen._errors import FieldgenError
from fieldgen.evaluation._fields import FieldSet, shared_pixels
from fieldgen.evaluation._inputs import Fields, Score, read_inputs

_MOST_PAIRS = 5000**2
_MOST_VALUES = 2**28
_MOST_ITERATIONS = 10**8


def w2(generated: Fields, reference: Fields) -> Score:
    """The 2-Wasserstein distance, with the Euclidean norm of flattened fields, in the fields' units.

    Pixels that are NaN in any field are left out. W2 rewards blur, so read it beside its floor.
    """
    return read_inputs(None, generated=generated, reference=reference).score(transport_distance)


def transport_distance(generated: FieldSet, reference: FieldSet) -> float:
    """W2 of two sets."""
    if (
        len(generated) * len(reference) > _MOST_PAIRS
        or generated.data.size + reference.data.size > _MOST_VALUES
    ):
        raise FieldgenError(
            f"{len(generated)} against {len(reference)} fields of shape {reference.grid.shape} are too many "
            "for exact transport. Score a random subset, or use melr and jsd, which stream."
        )
    pixels = shared_pixels(generated, reference, complete=True).ravel()
    first, second = (s.load().reshape(len(s), -1).compress(pixels, axis=1) for s in (generated, reference))
    centre = second.mean(axis=0)
    first -= centre
    second -= centre
    rows, columns, masses = _couple(squared_distances(first, second))
    # The expanded square cancels badly near zero, so the chosen pairs are measured directly.
    costs = [np.square(first[row] - second[column]).sum() for row, column in zip(rows, columns, strict=True)]
    return float(np.sqrt(masses @ costs))


def squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """|a − b|² for every row a of `first` and b of `second`. Centre them first, to keep digits."""
    norms = [np.einsum("ij,ij->i", rows, rows) for rows in (first, second)]
    return np.maximum(norms[0][:, None] + norms[1] - 2 * (first @ second.T), 0)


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

"""The Fréchet distance between Gaussians fitted to two sets of features.

With Σ = AᵀA, tr (Σ_g Σ_r)^½ is the sum of the singular values of A_g A_rᵀ, which is real at any rank.
"""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs import refuse_gradient
from fieldgen.fields import as_array, role_of


def frechet_distance(generated_features: ArrayLike, reference_features: ArrayLike) -> float:
    """The Fréchet distance of features with axes (sample, feature). As in FID, it is not rooted.

        d = |μ_g − μ_r|² + tr Σ_g + tr Σ_r − 2 tr (Σ_g Σ_r)^½

    Examples
    --------
    >>> round(frechet_distance([(1, 0), (-1, 0)], [(0, 1), (0, -1)]), 3)
    4.0
    """
    first, second = _read(generated_features, "generated"), _read(reference_features, "reference")
    if first.shape[1] != second.shape[1]:
        raise FieldgenError(
            f"There are {first.shape[1]} generated features and {second.shape[1]} reference features a "
            "sample. Take both from one extractor."
        )
    a, b = _covariance_factor(first), _covariance_factor(second)
    spread = np.sum(a**2) + np.sum(b**2) - 2 * np.linalg.norm(a @ b.T, "nuc")
    return float(np.sum((first.mean(axis=0) - second.mean(axis=0)) ** 2) + max(spread, 0))


def _read(features: ArrayLike, role: str) -> np.ndarray:
    refuse_gradient(features, "The Fréchet distance has no gradient")
    array = as_array(features)
    if isinstance(array, xr.DataArray):
        array = array.transpose(..., *(dim for dim in array.dims if role_of(array, dim) == "channel"))
    values = np.asarray(array)
    if values.dtype.kind not in "fiub" or values.ndim != 2 or len(values) < 2 or not values.size:
        raise FieldgenError(
            f"The {role} features have shape {values.shape} and type {values.dtype}. Give real numbers "
            "with axes (sample, feature), for at least 2 samples."
        )
    if not np.isfinite(values).all():
        raise FieldgenError(f"The {role} features hold NaN or infinite values. Drop those samples.")
    return values.astype(np.float64)


def _covariance_factor(features: np.ndarray) -> np.ndarray:
    return np.linalg.qr(features - features.mean(axis=0), mode="r") / np.sqrt(len(features) - 1)

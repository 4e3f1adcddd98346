"""The Fréchet distance between Gaussians fitted to two sets of features.

    d = |μ_g − μ_r|² + tr Σ_g + tr Σ_r − 2 tr (Σ_g Σ_r)^½

With Σ = AᵀA, the last trace is the sum of the singular values of A_g A_rᵀ, which is real at any rank.
"""

import numpy as np
from numpy.typing import ArrayLike

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs._conversion import as_array


def frechet_distance(generated_features: ArrayLike, reference_features: ArrayLike) -> float:
    """The Fréchet distance of features with axes (sample, feature). As in FID, it is not rooted."""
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
    values = np.asarray(as_array(features))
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

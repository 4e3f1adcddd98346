"""Manifold denoising (Rosu, Carin and Cheng 2025): noisy fields clean each other, with no clean data.

Every field attends to the others, and moves. A layer is one step Z ← Z − g L Z of the flow under the
graph Laplacian L = I − κ. The bandwidth and the depth are those with the least of Stein's unbiased risk
estimate, which needs only the level of the noise, taken to be white and Gaussian.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from numpy.typing import ArrayLike
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from fieldgen.core.errors import FieldgenError
from fieldgen.core.settings import Settings
from fieldgen.models.papers._attention import Attention, attend, kernel_update

_MOST_FIELDS = 4096
_MOST_LAYERS = 8
_VARIANCES = 2.0 ** np.arange(-6, 2)
"""Candidates for s², in units of the deviation of the squared distances between fields."""
_PROBE = 0.02


@dataclass(frozen=True)
class Denoised:
    """The cleaned fields, and the values that were used. `noise` has one for each channel."""

    fields: np.ndarray
    noise: tuple[float, ...]
    bandwidth: float
    layers: int


class _Flow(Settings):
    noise: tuple[PositiveFloat, ...] | None
    bandwidth: PositiveFloat | None
    layers: PositiveInt | None
    step: float = Field(gt=0, le=1)
    attention: Attention
    own_key: bool

    def path(self, tokens: Tensor, bandwidth: float) -> Iterator[Tensor]:
        """The tokens before the first layer, and after each."""
        variance = tokens.new_full((), bandwidth**2)
        yield tokens
        for _ in range(self.layers or _MOST_LAYERS):
            attended = attend(tokens, tokens, variance, self.attention, mask_own=not self.own_key)
            tokens = kernel_update(tokens, attended, self.step)
            yield tokens

    def tune(self, tokens: Tensor) -> tuple[float, int]:
        """The bandwidth and depth of least risk for unit noise. A random probe finds the divergence."""
        if self.bandwidth and self.layers:
            return self.bandwidth, self.layers
        probe = torch.randn(tokens.shape, generator=torch.Generator().manual_seed(0))
        plain, plain_probe = _in_own_span(tokens, probe)
        shaken, shaken_probe = _in_own_span(tokens + _PROBE * probe, probe)
        spread = float(torch.pdist(plain).square().std(correction=0)) + 1
        risks = {}
        for bandwidth in [self.bandwidth] if self.bandwidth else np.sqrt(spread * _VARIANCES).tolist():
            paths = zip(self.path(plain, bandwidth), self.path(shaken, bandwidth), strict=True)
            for depth, (clean, other) in islice(enumerate(paths), self.layers, None):
                response = (other * shaken_probe).double().sum() - (clean * plain_probe).double().sum()
                risks[bandwidth, depth] = float((clean - plain).square().sum() + 2 * response / _PROBE)
        return min(risks, key=risks.__getitem__)


def _in_own_span(tokens: Tensor, probe: Tensor) -> tuple[Tensor, Tensor]:
    """Both, in an orthonormal basis of the tokens. The flow stays in it, however large a field is."""
    basis, coordinates = torch.linalg.qr(tokens.T)
    return coordinates.T, probe @ basis


def _read(fields: ArrayLike) -> np.ndarray:
    """Lazy fields are counted before they are loaded."""
    shape = np.shape(fields)
    if len(shape) not in (3, 4) or not 3 <= shape[0] <= _MOST_FIELDS:
        raise FieldgenError(
            f"The fields have shape {shape}. Give from 3 to {_MOST_FIELDS} at a time, as "
            "(sample, [channel,] y, x)."
        )
    values = np.ma.asarray(fields, np.float64).filled(np.nan)
    masked = np.isnan(values).all(0)
    faults = ~np.isfinite(values) & (~masked | masked.all())
    if faults.any():
        raise FieldgenError(
            f"The fields have {faults.sum()} NaN or infinite values, the first in field "
            f"{np.argwhere(faults)[0, 0]}. Only a mask, the same in every field, is allowed."
        )
    return values


def _estimate_noise(anomalies: np.ndarray) -> float:
    """From the median of one channel's third differences along both axes, which smooth fields lack."""
    differences = np.diff(np.diff(anomalies, 3, axis=-1), 3, axis=-2)
    sizes = np.abs(differences[np.isfinite(differences)])
    median = float(np.median(sizes)) if sizes.size else 0.0
    if not median:
        raise FieldgenError("No noise can be measured in these fields. Give its deviation with --noise.")
    # The filter has norm 20, the median of |N(0, 1)| is 0.6745, and the mean took one degree of freedom.
    return median / (20 * 0.6745) / (1 - 1 / len(anomalies)) ** 0.5


def denoise(
    fields: ArrayLike,
    *,
    noise: float | Sequence[float] | None = None,
    bandwidth: float | None = None,
    layers: int | None = None,
    step: float = 0.25,
    attention: Attention = "rbf",
    own_key: bool = False,
) -> Denoised:
    """Clean a set of noisy fields, (sample, [channel,] y, x), that lie near a manifold of few dimensions.

    `noise` is the noise's standard deviation, for all channels or for each, and `bandwidth` is s in units
    of it. `step` is g. With `own_key` a field attends to itself too. What is None is found from the fields.
    """
    given = None if noise is None else np.ravel(noise).tolist()
    options = {"step": step, "attention": attention, "own_key": own_key}
    flow = _Flow.parse({"noise": given, "bandwidth": bandwidth, "layers": layers, **options})
    values = _read(fields)
    mean = values.mean(0)
    anomalies = (values - mean).reshape(len(values), -1, *values.shape[-2:])
    channels = anomalies.shape[1]
    levels = flow.noise or tuple(_estimate_noise(anomalies[:, channel]) for channel in range(channels))
    if len(levels) not in (1, channels):
        raise FieldgenError(
            f"There are {len(levels)} noise levels for {channels} channels. Give one, or one each."
        )
    scale, valid = np.broadcast_to(levels, channels)[:, None, None], np.isfinite(anomalies[0])
    tokens = torch.from_numpy((anomalies / scale)[:, valid]).float()
    bandwidth, layers = flow.tune(tokens)
    anomalies[:, valid] = next(islice(flow.path(tokens, bandwidth), layers, None)).numpy()
    cleaned = (anomalies * scale).reshape(values.shape) + mean
    return Denoised(cleaned.astype(np.float32), tuple(scale.ravel().tolist()), bandwidth, layers)

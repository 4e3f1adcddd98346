"""Whitening on a region, whose statistics change from place to place.

A field is x = m + S C^½ z. Here m is the context's mean map, S scales each cosine mode to the
context's amplitude, and C = (1 − ρ) Ĉ + ρ I is the context's covariance in those scaled modes,
shrunk towards the identity. Ĉ carries the leading components and the links between channels, and
ρ I is the stationary remainder. ρ is the oracle approximating shrinkage of Chen et al. (2010).
"""

import math
from functools import lru_cache

import torch
from torch import Tensor

from fieldgen.models._base import FrameSizes, Layout
from fieldgen.models.frames._roots import square_roots
from fieldgen.models.frames.masks import Mask
from fieldgen.models.frames.shells import SUMMARY_POINTS, WhiteningFrame, cosine_shells, summarise
from fieldgen.models.frames.standard import ROUND_OFF

_FIELD_AXES = (1, 3, 4)
_LEAST_SHRINKAGE = 0.1
_DRY_SHARE = 0.01


def find_intermittent(context: Tensor) -> tuple[Tensor, Tensor]:
    """Whether each channel often sits at its least value, as rain does at zero, and that value."""
    least = context.nan_to_num(torch.inf).amin(_FIELD_AXES, keepdim=True)
    dry, valid = (cells.sum(_FIELD_AXES, keepdim=True) for cells in (context == least, ~context.isnan()))
    return (dry > _DRY_SHARE * valid) & (dry > context.shape[1]), least


@lru_cache(maxsize=16)
def _cosine_basis(size: int, device: torch.device) -> Tensor:
    """The orthonormal DCT-II as a matrix."""
    places = torch.arange(size, dtype=torch.float64, device=device)
    basis = torch.cos(math.pi / size * places[:, None] * (places + 0.5))
    return basis / basis.norm(dim=1, keepdim=True)


class RegionalFrame(WhiteningFrame):
    """An intermittent channel is whitened as the cube root of its excess over its least value."""

    @staticmethod
    def sizes(layout: Layout) -> FrameSizes:
        channels = layout.channels
        return FrameSizes(views=5 * channels, outputs=2 * channels, summary=SUMMARY_POINTS * channels)

    def __init__(self, context: Tensor, layout: Layout) -> None:
        self.shape, self.mask = context.shape[-2:], Mask(context)
        intermittent, self._least = find_intermittent(context)
        self._intermittent = intermittent & (layout.value_range is None)
        self._rows, self._columns = (_cosine_basis(size, context.device) for size in context.shape[-2:])
        fields = self._compress(context)
        self._mean = fields.mean(1, keepdim=True)
        anomalies = (fields - self._mean) / math.sqrt(context.shape[1] - 1)
        modes = self._to_modes(anomalies)
        self._fit_spectrum(modes, fields.square().mean(_FIELD_AXES, keepdim=True)[..., 0])
        self._fit_covariance((modes * self._gain).flatten(2))
        spread = anomalies.square().sum(1, keepdim=True)
        self._scale = spread.mean(_FIELD_AXES, keepdim=True).sqrt().clamp_min(1e-30)
        relief = self._mean - self._mean.mean(_FIELD_AXES, keepdim=True)
        maps = [torch.asinh(relief / self._scale), spread.sqrt() / self._scale - 1, self.mask.cells]
        self._maps = torch.cat([one.float() for one in maps], 2)

    def _fit_spectrum(self, modes: Tensor, mean_square: Tensor) -> None:
        self.shells = shells = cosine_shells(modes.shape[-2], modes.shape[-1], modes.device)
        power = modes.square().sum(1, keepdim=True)
        self.live = torch.ones_like(power, dtype=torch.bool)
        spectrum = shells.mean(power, self.live)
        spectrum = spectrum * (spectrum > ROUND_OFF * mean_square)
        self._amplitude = shells.spread(spectrum, self.live).sqrt()
        self._gain = torch.where(self._amplitude > 0, 1 / self._amplitude, 0)
        self.summary = summarise(spectrum[:, 0])

    def _fit_covariance(self, scaled: Tensor) -> None:
        """With Ĉ = Xᵀ X, a power of C is ρ's power times I, plus Xᵀ K X, where K is as small as X Xᵀ."""
        count, size = scaled.shape[1:]
        identity = torch.eye(count, dtype=scaled.dtype, device=scaled.device)
        gram = scaled @ scaled.mT + 1e-9 * identity
        trace_squared, squares = gram.diagonal(0, 1, 2).sum(1).square(), gram.square().sum((1, 2))
        shrinkage = (squares + trace_squared) / (count * (squares - trace_squared / size).clamp_min(1e-30))
        shrinkage = shrinkage.clamp(_LEAST_SHRINKAGE, 1)[:, None, None]
        root, inverse_root = square_roots(shrinkage * identity + (1 - shrinkage) * gram)
        rest = shrinkage.sqrt()
        kernel = (1 - shrinkage) * torch.linalg.inv_ex(root + rest * identity).inverse
        self._scaled = scaled
        self._powers = {0.5: (rest, kernel), -0.5: (1 / rest, -kernel @ inverse_root / rest)}

    def _covariance_power(self, modes: Tensor, power: float) -> Tensor:
        """Multiply by C to the power ½ or −½."""
        flat, (remainder, kernel) = modes.flatten(2), self._powers[power]
        return (remainder * flat + flat @ self._scaled.mT @ kernel @ self._scaled).reshape(modes.shape)

    def _to_modes(self, fields: Tensor) -> Tensor:
        return self._rows @ fields.double() @ self._columns.T

    def _from_modes(self, modes: Tensor) -> Tensor:
        return self._rows.T @ modes @ self._columns

    def _compress(self, fields: Tensor) -> Tensor:
        fields = self.mask.extend(fields).double()
        return torch.where(self._intermittent, (fields - self._least).clamp_min(0) ** (1 / 3), fields)

    def colour(self, latents: Tensor) -> Tensor:
        return self._from_modes(self._amplitude * self._covariance_power(self._to_modes(latents), 0.5))

    def encode(self, fields: Tensor) -> Tensor:
        modes = self._to_modes(self._compress(fields) - self._mean) * self._gain
        return self._from_modes(self._covariance_power(modes, -0.5)).float()

    def decode(self, latents: Tensor) -> Tensor:
        fields = self._mean + self.colour(latents)
        return self.mask.apply(torch.where(self._intermittent, self._least + fields**3, fields)).float()

    def shell_power(self, latents: Tensor) -> Tensor:
        return self.shells.mean(
            self._covariance_power(self._to_modes(latents), 0.5).square(), self.live
        ).float()

    def scale_shells(self, latents: Tensor, gains: Tensor) -> Tensor:
        modes = self._covariance_power(self._to_modes(latents), 0.5) * gains[..., self.shells.index]
        return self._from_modes(self._covariance_power(modes, -0.5)).float()

    def leading_directions(self, count: int) -> Tensor:
        """Orthonormal latents, (episode, direction, cell), that alone set the context's leading EOFs."""
        gain = self._amplitude / self._scale
        anomalies = self._scaled * gain.flatten(2)
        vectors = torch.linalg.eigh(anomalies @ anomalies.mT).eigenvectors.flip(-1)
        leading = vectors[..., : min(count, anomalies.shape[1] - 1)]
        patterns = (leading.mT @ anomalies).unflatten(2, gain.shape[2:])
        latents = self._from_modes(self._covariance_power(patterns * gain, 0.5))
        return torch.linalg.qr(latents.flatten(2).mT).Q.mT

    def views(self, latents: Tensor) -> Tensor:
        """The latent, the anomaly it stands for, and the context's maps of mean, spread and mask."""
        anomaly = (self.colour(latents) / self._scale).float()
        return torch.cat([latents, anomaly, self._maps.expand(-1, latents.shape[1], -1, -1, -1)], 2)

    def merge(self, outputs: Tensor) -> Tensor:
        """One output is a latent; the other is a gradient with respect to the anomaly."""
        direct, gradient = outputs.float().chunk(2, 2)
        modes = self._covariance_power(self._to_modes(gradient) * self._amplitude / self._scale, 0.5)
        return direct + 0.1 * self._from_modes(modes).float()

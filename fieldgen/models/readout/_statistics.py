"""What the network is shown: a noisy field at each octave, and a description of the context."""

import torch
from torch import Tensor
from torch.nn import functional

from fieldgen.core.devices import send
from fieldgen.models.readout._terms import TERMS, nonlinear_terms, whiten, whitening
from fieldgen.models.readout.scales import Octave
from fieldgen.models.readout.texture import Texture

VIEWS = 9
_BANDS_SEEN = 7
_QUANTILES = (0.002, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.998)
_MOST_VALUES = 2**16
DESCRIPTION = _BANDS_SEEN * (TERMS + 7) + len(_QUANTILES) + 4


class ContextStatistics:
    """Statistics of a context's clean latents, (episode, field, channel, mode), that hold at every step."""

    def __init__(self, frame: Texture, shown: Tensor) -> None:
        """`shown` has the numbers of the frame's examples that the network may see, (episode, field)."""
        self.frame, self.shown, scales = frame, shown, frame.scales
        self.examples = examples = frame.examples.take_along_dim(shown[..., None, None], 1)
        self._size = frame.amplitude.square().mean(-1, keepdim=True).sqrt().clamp_min(1e-20)
        texture = self.texture(examples)
        values = scales.basis.to_cells(texture).transpose(1, 2).flatten(2)
        values = values[..., :: values.shape[-1] // _MOST_VALUES * 2 + 1].sort().values
        quantiles = torch.stack([values[:, None, :, int(at * values.shape[-1])] for at in _QUANTILES], -1)
        self.limits = torch.stack([quantiles[..., 2], quantiles[..., -3]])[..., None, None]
        terms = nonlinear_terms(texture, scales, self.limits)
        terms = whiten(terms, whitening(terms, scales, frame.live), scales, frame.live)
        links = scales.bands.mean((terms * examples[:, :, :, None]).mean(1, keepdim=True))
        power = scales.bands.mean(examples.square(), frame.live)
        spectrum = scales.bands.mean((frame.amplitude / self._size).square()).clamp_min(1e-14).log()
        others = [
            spectrum / 8,
            torch.diff(spectrum, prepend=spectrum[..., :1]).div(2).asinh(),
            power.clamp_min(1e-3).log().std(1, keepdim=True, correction=0),
            scales.bands.mean(frame.live),
        ]
        self._bands = torch.cat([torch.asinh(6 * links) / 1.5, torch.stack(others, 3)], 3)
        flags = [*scales.basis.wraps, examples.shape[2] > 1, min(examples.shape[1], 32) ** -0.5]
        flagged = send(torch.tensor(flags), quantiles.device).expand(*quantiles.shape[:3], -1)
        self._whole = torch.cat([quantiles.asinh(), flagged], -1)

    def texture(self, latents: Tensor) -> Tensor:
        """The modes of the field that latents stand for, at unit variance."""
        return self.frame.texture(latents) / self._size

    def half_whitened(self, texture: Tensor) -> Tensor:
        """A texture's modes over the root of their amplitude, at unit variance, so that details show too."""
        amplitude = self.frame.amplitude / self._size
        gain = amplitude.clamp_min(1e-4).rsqrt()
        return texture * gain * (amplitude * gain).square().mean(-1, keepdim=True).clamp_min(1e-20).rsqrt()

    def describe(self, angle: Tensor) -> Tensor:
        """For each octave, the bands around it and their noise: (episode, 1, channel, octave, feature)."""
        scales = self.frame.scales
        angles = scales.bands.mean(angle).expand_as(self._bands[:, :, :, 0])
        noise = torch.stack([2 * torch.cos(2 * angles), 2 * torch.sin(2 * angles), torch.sin(4 * angles)], 3)
        bands = functional.pad(torch.cat([self._bands, noise], 3), (0, _BANDS_SEEN + 2))
        near = bands.unfold(-1, _BANDS_SEEN, 2)[..., : len(scales.octaves), :].transpose(3, 4).flatten(4)
        return torch.cat([near, self._whole[:, :, :, None].expand(*near.shape[:4], -1)], -1)

    def views(
        self, octave: Octave, noisy: Tensor, velocity: Tensor, estimate: Tensor, angle: Tensor
    ) -> Tensor:
        """The noisy latent, a first guess at its velocity, and filters of the `estimate` of the clean field.

        They are the field, its details, its gradient, and the flow that it would induce as a vorticity.
        """
        basis, shared = octave.basis, slice(octave.shared)
        amplitude = (self.frame.amplitude / self._size)[..., shared]
        expected = (amplitude * (angle[..., shared].cos() + 0.1)).square()
        wavenumber = basis.wavenumber[shared]
        squares = (wavenumber * octave.cell * 32).square()

        def filtered(gain: Tensor, slope: Tensor | float = 1.0) -> Tensor:
            size = (expected * (gain * slope).square()).sum(-1, keepdim=True) / basis.size
            return estimate[..., shared] * (gain * (size + 1e-24).rsqrt())

        def whole(modes: Tensor) -> Tensor:
            return functional.pad(modes, (0, basis.size - octave.shared))

        plain = [
            noisy[..., shared],
            2 * velocity[..., shared],
            estimate[..., shared] / octave.cell,
            filtered(squares / (squares + 16)),
            filtered(amplitude.clamp_min(1e-7).rsqrt() * squares / (squares + 1)),
        ]
        sloped = [filtered(gain, 4.4 * wavenumber) for gain in (torch.ones_like(squares), 1 / (squares + 1))]
        slopes = basis.derivatives(whole(torch.stack(sloped, 3)), (1, 0), (0, 1))
        views = torch.cat([basis.to_cells(whole(torch.stack(plain, 3))), *slopes], 3)
        return softened(views)


def softened(values: Tensor) -> Tensor:
    """Values of about unit size, with those beyond 6 drawn in to grow only as their root."""
    return values * (1 + values.square() / 36).sqrt().rsqrt()

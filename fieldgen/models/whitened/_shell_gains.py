"""A network across shells of wavenumber, which sees what no convolution can: a whole field's spectrum."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fieldgen.models.backbones.layers import zeroed
from fieldgen.models.frames.periodic import PeriodicFrame
from fieldgen.models.frames.shells import SUMMARY_POINTS

_WIDTH = 32


class ShellGains(nn.Module):
    """Fields of one task differ in their spectra, by orders of magnitude where viscosity is strong.

    This tells the backbone a noisy field's own spectrum, and weights its answer shell by shell.
    """

    def __init__(self, channels: int, embedding_width: int) -> None:
        super().__init__()
        self.describe = nn.Linear(channels * SUMMARY_POINTS, embedding_width)
        self.from_shell = nn.Linear(4, _WIDTH)
        self.from_embedding = nn.Linear(embedding_width, _WIDTH)
        self.to_gains = nn.Sequential(
            nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU(), zeroed(nn.Linear(_WIDTH, 2))
        )

    @staticmethod
    def own_spectrum(frame: PeriodicFrame, noisy: Tensor) -> Tensor:
        return torch.log(frame.shell_power(noisy) + 0.05)

    def embed(self, own: Tensor) -> Tensor:
        """What to add to the embedding."""
        points = functional.adaptive_avg_pool1d(own[..., 1:].flatten(0, 1), SUMMARY_POINTS)
        return self.describe(points.reshape(*own.shape[:2], -1))

    def forward(
        self, frame: PeriodicFrame, noisy: Tensor, own: Tensor, embedding: Tensor, prediction: Tensor
    ) -> Tensor:
        """The prediction with its shells weighted, plus a multiple of each shell of the noisy field."""
        share = frame.spectrum / frame.spectrum.mean(-1, keepdim=True).clamp_min(1e-300)
        place = torch.linspace(0, 1, own.shape[-1], device=own.device)
        features = [
            own,
            torch.asinh(share.clamp_min(1e-12).log() / 2).float(),
            3 * place - 1,
            2 / (1 + 22 * place),
        ]
        hidden = self.from_shell(torch.stack(torch.broadcast_tensors(*features), -1))
        weight, linear = (
            self.to_gains(hidden + self.from_embedding(embedding)[:, :, None, None]).float().unbind(-1)
        )
        return frame.scale_shells(prediction, 1 + weight) + frame.scale_shells(noisy, linear)

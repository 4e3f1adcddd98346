"""Each mode has its own noise level, so that strong scales take shape before the weak ones that they drive.

At time t, a mode whose lead is δ has the angle θ with tan θ = (tan t)^s · exp(−δ). All modes are clean at
t = 0 and pure noise at π/2. The stretch s grows with the range of the leads, so that equal steps of t serve.
"""

import math

import torch
from torch import Tensor

from fieldgen.models.readout.texture import Texture

_WIDEST_RANGE = 5.0


class Schedule:
    """With `ordering` 0 all modes share one angle. With 1 the noise is white in the field's own units."""

    def __init__(self, frame: Texture, ordering: float) -> None:
        power = frame.spectrum / frame.spectrum[..., 1:].amax(-1, keepdim=True).clamp_min(1e-30)
        power = power.mean(2, keepdim=True).clamp(1e-30, 1)
        power[..., 0] = 1
        lag = _WIDEST_RANGE * torch.tanh(-ordering * power.log() / (2 * _WIDEST_RANGE))
        span = (lag * frame.live).amax((2, 3), keepdim=True)
        self._lead, self._stretch = span / 2 - lag, 1 + span / 4

    def __call__(self, time: Tensor) -> tuple[Tensor, Tensor]:
        """Each mode's angle, and its rate of change, at one time for each episode."""
        time = time.view(-1, 1, 1, 1).clamp(1e-4, math.pi / 2 - 1e-4)
        angle = torch.atan(torch.exp(self._stretch * time.tan().log() - self._lead))
        return angle, self._stretch * torch.sin(2 * angle).abs() / torch.sin(2 * time)

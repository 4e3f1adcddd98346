"""Stacked score-denoising layers (Rosu, Carin and Cheng 2025), over a context and learned witnesses.

The keys are frozen, and a noisy field moves. Layer l takes it from noise s_l to s_{l+1} = r_l s_l by
one Euler step of the variance-exploding flow, with the variance M = s² + h_l² in place of s². The width
h_l lets the result differ from every key. The last layer steps to the posterior mean, so the stack is a
denoiser wherever it is cut, and any sampler can drive it.
"""

import copy
import math
from collections.abc import Sequence
from typing import Annotated, Self

import torch
from pydantic import Field, NonNegativeInt, model_validator
from torch import Tensor, nn

from fieldgen.core.errors import FieldgenError
from fieldgen.core.settings import Settings
from fieldgen.diffusion.process import per_field
from fieldgen.models._base import Layout, Reading, ScoreOperator
from fieldgen.models._grids import regrid
from fieldgen.models.frames.standard import StandardFrame
from fieldgen.models.papers._attention import Attention, attend, flow_gain, kernel_update

_FIRST_RATIO = 0.8
_FIRST_WIDTH = 0.5
_ANGLES = (1e-3, math.pi / 2 - 5e-3)
"""Beyond these, the change of variables to y = x + s ε loses too many digits."""


class LayerSettings(Settings):
    """What the layers attend to, and how."""

    layers: Annotated[int, Field(ge=2)] = 6
    witnesses: NonNegativeInt = 0
    """Trainable fields in each layer."""
    join_context: bool = True
    """Whether the context's fields are keys too."""
    anisotropic: bool = False
    """Whether a layer's width and step are learned for each pixel."""
    attention: Attention = "rbf"

    @model_validator(mode="after")
    def _has_keys(self) -> Self:
        if not self.witnesses and not self.join_context:
            raise ValueError("The layers have nothing to attend to. Set witnesses, or keep join_context.")
        return self


class ScoreLayers(ScoreOperator):
    """The ratios, widths, steps and witnesses are trained."""

    settings_type = LayerSettings
    settings: LayerSettings

    def __init__(self, layout: Layout, settings: LayerSettings) -> None:
        super().__init__(layout, settings)
        count, field = settings.layers, (layout.channels, *layout.shape)
        each = field if settings.anisotropic else (1, 1, 1)
        self.ratio_logits = nn.Parameter(torch.full((count - 1,), _FIRST_RATIO).logit())
        self.step_logits = nn.Parameter(torch.zeros(count - 1, *each))
        self.log_widths = nn.Parameter(torch.full((count, *each), _FIRST_WIDTH).log())
        self.witnesses = nn.ParameterList(
            torch.zeros(settings.witnesses, *field) for _ in range(count if settings.witnesses else 0)
        )
        self._layers, self._loops = count, 1

    @torch.no_grad()
    def prepare(self, tasks: Sequence[Tensor]) -> None:
        """Start the witnesses as training fields, from every task in turn."""
        wanted = len(self.witnesses) * self.settings.witnesses
        if not wanted:
            return
        share, latents = math.ceil(wanted / len(tasks)), []
        for fields in tasks:
            chosen = fields[None, torch.randperm(max(share, len(fields)))[:share] % len(fields)]
            latents.append(
                regrid(StandardFrame(fields[None], self.layout).encode(chosen)[0], self.layout.shape)
            )
        in_turn = torch.stack(latents, 1).flatten(0, 1)[:wanted]
        for witnesses, start in zip(self.witnesses, in_turn.chunk(len(self.witnesses)), strict=True):
            witnesses.copy_(start)

    def restack(self, layers: int | None, loops: int | None) -> Self:
        held = self.settings.layers
        if layers is not None and not 1 <= layers <= held:
            raise FieldgenError(f"layers is {layers}. Give from 1 to the {held} that the model has.")
        if loops is not None and loops < 1:
            raise FieldgenError(f"loops is {loops}. Give 1 or more.")
        model = copy.copy(self)
        model._layers, model._loops = layers or held, loops or 1
        return model

    def read(self, context: Tensor) -> Reading:
        frame = StandardFrame(context, self.layout)
        return Reading(frame, tokens=[frame.encode(context).flatten(2)] if self.settings.join_context else [])

    def velocity(self, noisy: Tensor, angle: Tensor, reading: Reading) -> Tensor:
        angle = angle.clamp(*_ANGLES)
        cos, sin = per_field(angle.cos()), per_field(angle.sin())
        return (cos * noisy - self.apply_layers(noisy / cos, angle.tan(), reading.tokens)) / sin

    def apply_layers(self, noisy: Tensor, noise: Tensor, context: Sequence[Tensor]) -> Tensor:
        """Estimate x from x + s ε. `noise` is s, (episode, field), and `context` is a reading's tokens.

        A looped layer shares its fall in noise equally among its loops.
        """
        tokens, variance, grid = noisy.flatten(2), noise[..., None].square(), noisy.shape[-2:]
        for layer in range(self._layers - 1):
            keys, width = self._keys(layer, context, noisy), self._squared_width(layer, grid)
            fall = self.ratio_logits[layer].sigmoid() ** (2 / self._loops)
            step = 2 * regrid(self.step_logits[layer], grid).flatten().sigmoid()
            for _ in range(self._loops):
                attended = attend(tokens, keys, variance + width, self.settings.attention)
                gain = step * flow_gain(variance + width, fall * variance + width)
                tokens, variance = kernel_update(tokens, attended, gain), fall * variance
        keys, width = (
            self._keys(self._layers - 1, context, noisy),
            self._squared_width(self._layers - 1, grid),
        )
        attended = attend(tokens, keys, variance + width, self.settings.attention)
        return kernel_update(tokens, attended, variance / (variance + width)).reshape(noisy.shape)

    def _squared_width(self, layer: int, grid: torch.Size) -> Tensor:
        return (2 * regrid(self.log_widths[layer], grid).flatten()).exp()

    def _keys(self, layer: int, context: Sequence[Tensor], noisy: Tensor) -> Tensor:
        if not self.witnesses:
            return context[0]
        witnesses = regrid(self.witnesses[layer], noisy.shape[-2:]).flatten(1)
        return torch.cat([witnesses.expand(len(noisy), -1, -1), *context], 1)

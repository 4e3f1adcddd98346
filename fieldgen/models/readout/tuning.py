"""Refine the network on one context, and keep the weights that best denoise fields that it never saw."""

import copy
import math
from collections.abc import Callable

import torch
from torch import Tensor

from fieldgen.models.readout.basis import Wraps
from fieldgen.models.readout.denoiser import ReadoutDenoiser
from fieldgen.models.readout.reading import ContextReading

LEARNING_RATE = 3e-4
_HELD_OUT_SHARE, _MOST_HELD_OUT = 1 / 8, 4
_QUERIES, _VALUES_A_STEP = 6, 12 * 32 * 32
_LARGEST_WHOLE, _CROP, _CROPS = 128, 64, 48
"""A grid with a longer side than the first is tuned on crops."""
_CHECKS, _LEVELS_CHECKED, _PATIENCE = 10, 4, 3
_GOLDEN = (math.sqrt(5) - 1) / 2


def tune(
    denoiser: ReadoutDenoiser,
    context: Tensor,
    wraps: Wraps,
    ordering: float,
    steps: int,
    advance: Callable[[], None],
) -> None:
    """Change the weights in place. The last few fields of `context` are held out."""
    random = torch.Generator().manual_seed(0)
    held = min(_MOST_HELD_OUT, math.ceil(context.shape[1] * _HELD_OUT_SHARE))
    if max(context.shape[-2:]) > _LARGEST_WHOLE:
        parts = _crops(context[:, :-held], _CROPS, random), _crops(context[:, -held:], _MOST_HELD_OUT, random)
        context, held, wraps = torch.cat(parts, 1), _MOST_HELD_OUT, (False, False)
    values, count = context.shape[2:].numel(), context.shape[1] - held
    queries = min(_QUERIES, count, max(3, _VALUES_A_STEP // values))
    episodes = max(1, min(4, _VALUES_A_STEP // (queries * values)))
    reading = ContextReading.of(context.expand(episodes, -1, -1, -1, -1), wraps, ordering)

    def losses(fields: Tensor, quantile: Tensor, source: torch.Generator) -> Tensor:
        clean = reading.frame.examples[0, fields.to(context.device)]
        noise = torch.randn(clean.shape, generator=source).to(clean.device)
        return reading.losses(denoiser, clean, noise, quantile.to(clean.device))

    @torch.no_grad()
    def held_out_loss() -> float:
        fields = torch.arange(count - queries, count + held).expand(episodes, -1)
        levels = (torch.arange(_LEVELS_CHECKED * episodes) + 0.5) / (_LEVELS_CHECKED * episodes)
        same = torch.Generator().manual_seed(1)
        return sum(float(losses(fields, some, same)[:, queries:].sum()) for some in levels.split(episodes))

    optimiser = torch.optim.Adam(denoiser.requires_grad_(True).parameters(), betas=(0.9, 0.98), fused=True)
    least, best, failures = held_out_loss(), copy.deepcopy(denoiser.state_dict()), 0
    for step in range(1, steps + 1):
        fields = torch.rand(episodes, count, generator=random).argsort()[:, :queries]
        quantile = (step * _GOLDEN + torch.arange(episodes) / episodes) % 1
        with torch.enable_grad():
            losses(fields, quantile, random).mean().backward()
        torch.nn.utils.clip_grad_norm_(denoiser.parameters(), 1.0)
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(1, step / 10, 2 * (steps + 1 - step) / steps)
        optimiser.step()
        optimiser.zero_grad()
        advance()
        if step % max(10, steps // _CHECKS) == 0 or step == steps:
            if (loss := held_out_loss()) < least:
                least, best, failures = loss, copy.deepcopy(denoiser.state_dict()), 0
            elif (failures := failures + 1) > _PATIENCE:
                break
    denoiser.requires_grad_(False).load_state_dict(best)


def _crops(fields: Tensor, count: int, random: torch.Generator) -> Tensor:
    """Crops from random places of the fields in turn. Those with the fewest masked cells are kept."""
    height, width = (min(_CROP, side) for side in fields.shape[-2:])
    windows = fields[0].unfold(2, height, 1).unfold(3, width, 1)
    tries = torch.arange(4 * count)
    rows, columns = (torch.randint(room, tries.shape, generator=random) for room in windows.shape[2:4])
    crops = windows[tries % len(windows), :, rows, columns]
    crops = crops[crops.isnan().sum((1, 2, 3)).argsort(stable=True)[:count]]
    return crops.where(~crops.isnan(), fields.nanmean((1, 3, 4), keepdim=True)[0])[None]

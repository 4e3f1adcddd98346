"""Refine the network on one context, and keep the weights that best denoise fields that it never saw."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from fieldgen.core.devices import mixed_precision
from fieldgen.models.optimisers import move_average, optimisers_for, take_step
from fieldgen.models.readout.basis import Wraps
from fieldgen.models.readout.denoiser import ReadoutDenoiser
from fieldgen.models.readout.reading import ContextReading

REFINING_RATE, FIRST_RATE = 1e-3, 5e-3
"""The rate that suits random weights would undo much of what trained ones hold."""
_HELD_OUT_SHARE, _MOST_HELD_OUT = 1 / 8, 4
_QUERIES, _VALUES_A_STEP = 4, 24 * 32 * 32
_LARGEST_WHOLE, _CROP, _CROPS = 128, 64, 48
"""A grid with a longer side than the first is tuned on crops."""
_CHECKS, _LEVELS_CHECKED, _PATIENCE = 8, 8, 2
_STEPS_AVERAGED = 20
_GOLDEN = (math.sqrt(5) - 1) / 2


def tune(
    denoiser: ReadoutDenoiser,
    context: Tensor,
    wraps: Wraps,
    steps: int,
    rate: float,
    advance: Callable[[], None],
) -> float:
    """Change the weights in place, and return the share by which the loss fell on the last few fields.

    Those are held out.
    """
    random, device = torch.Generator().manual_seed(0), context.device
    held = min(_MOST_HELD_OUT, math.ceil(context.shape[1] * _HELD_OUT_SHARE))
    if max(context.shape[-2:]) > _LARGEST_WHOLE:
        parts = _crops(context[:, :-held], _CROPS, random), _crops(context[:, -held:], _MOST_HELD_OUT, random)
        context, held, wraps = torch.cat(parts, 1), _MOST_HELD_OUT, (False, False)
    values, count = context.shape[2:].numel(), context.shape[1] - held
    queries = min(_QUERIES, count, max(2, _VALUES_A_STEP // values))
    episodes = max(1, min(4, round(_VALUES_A_STEP / (queries * values))))
    learner, average = copy.deepcopy(denoiser).requires_grad_(True), copy.deepcopy(denoiser)
    reading = ContextReading.of(context.expand(episodes, -1, -1, -1, -1), wraps, learner)
    basis = reading.frame.scales.basis
    examples = basis.to_cells(reading.frame.examples[0])

    def losses(model: ReadoutDenoiser, fields: Tensor, quantile: Tensor, source: torch.Generator) -> Tensor:
        """Fields are shifted along any axis that wraps, so that objects are learned, and not places."""
        shifts = torch.randint(max(basis.shape), (fields.numel(), 2), generator=source) * torch.tensor(wraps)
        pairs = zip(fields.flatten().tolist(), shifts.tolist(), strict=True)
        moved = torch.stack([examples[field].roll(shift, (1, 2)) for field, shift in pairs])
        clean = basis.to_modes(moved).unflatten(0, fields.shape)
        noise = torch.randn(clean.shape, generator=source).to(device)
        with mixed_precision(device, on_cpu=True):
            own = replace(reading, denoiser=model).for_training()
            return own.losses(clean, noise, quantile.to(device), fields.to(device))

    @torch.no_grad()
    def held_out_loss() -> float:
        fields = torch.arange(count - queries + 1, count + held).expand(episodes, -1)
        rounds = math.ceil(_LEVELS_CHECKED / episodes)
        levels = ((torch.arange(rounds * episodes) + 0.5) / (rounds * episodes)).split(episodes)
        same = torch.Generator().manual_seed(1)
        return sum(float(losses(average, fields, some, same)[:, -held:].sum()) for some in levels)

    optimisers = optimisers_for(learner)
    least = first = held_out_loss()
    failures = 0
    for step in range(1, steps + 1):
        fields = torch.rand(episodes, count, generator=random).argsort()[:, :queries]
        with torch.enable_grad():
            quantile = (step * _GOLDEN + torch.arange(episodes) / episodes) % 1
            losses(learner, fields, quantile, random).mean().backward()
        take_step(learner, optimisers, rate * min(1, step / 10, (steps + 1 - step) / steps / 0.7))
        move_average(average, learner, max(1 / _STEPS_AVERAGED, 1 / step))
        advance()
        if step % max(10, steps // _CHECKS) == 0 or step == steps:
            if (loss := held_out_loss()) < least:
                least, failures = loss, 0
                denoiser.load_state_dict(average.state_dict())
            elif (failures := failures + 1) > _PATIENCE:
                break
    return 1 - least / max(first, 1e-30)


def _crops(fields: Tensor, count: int, random: torch.Generator) -> Tensor:
    """Crops from random places of the fields in turn. Those with the fewest masked cells are kept."""
    height, width = (min(_CROP, side) for side in fields.shape[-2:])
    windows = fields[0].unfold(2, height, 1).unfold(3, width, 1)
    tries = torch.arange(4 * count)
    rows, columns = (torch.randint(room, tries.shape, generator=random) for room in windows.shape[2:4])
    crops = windows[tries % len(windows), :, rows, columns]
    crops = crops[crops.isnan().sum((1, 2, 3)).argsort(stable=True)[:count]]
    return crops.where(~crops.isnan(), fields.nanmean((1, 3, 4), keepdim=True)[0])[None]
